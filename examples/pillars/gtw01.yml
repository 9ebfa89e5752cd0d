# A gateway. Having ports, it gets a Service as well as a Deployment.
parameters:
  kubernetes:
    pool:
      service:
        local:
          service: proxy
          cluster: edge
          ports:
            - name: http
              port: 8080
          container:
            haproxy:
              image: registry.example/haproxy
              tag: "3.2"
              ports:
                - name: http
                  port: 8080
              variables:
                - name: NODE_NAME
                  value: ${linux:system:name}
