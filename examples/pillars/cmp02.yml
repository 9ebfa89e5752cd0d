# The smallest useful pillar: plain YAML and one container. The Deployment is named cache-cmp02.
kubernetes:
  pool:
    service:
      local:
        service: cache
        container:
          memcached:
            image: registry.example/memcached
            tag: "1.6"
            command: [memcached, --memory-limit=256]
