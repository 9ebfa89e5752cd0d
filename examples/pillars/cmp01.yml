# A compute node that runs libvirt in a container. `parameters:` on top makes this a reclass-shaped
# pillar, in which references are resolved; linux:system:name is the node's short name.
parameters:
  _param:
    registry: registry.example
    release: mitaka
  kubernetes:
    pool:
      service:
        local:
          service: libvirt
          role: ${linux:system:name}
          cluster: openstack-compute
          hostNetwork: true
          host_pid: true
          container:
            libvirt-compute:
              image: ${_param:registry}/libvirt-compute
              tag: ${_param:release}
              privileged: true
