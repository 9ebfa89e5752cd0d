# A Galera cluster of three, each member on its own node's disk. It needs:
#
#   granary-agent run --volume-root /mnt/ssd/volumes ...     on db01, db02 and db03
#   kubectl -n galera create secret generic galera --from-file=root-password
kubernetes:
  control:
    storage:
      ssd: {mount: /mnt/ssd/volumes}
    project:
      galera:
        uids:
          mysql: {id: 999}
        gids:
          mysql: {id: 999}
        local_volumes:
          data: {volume: ssd, path: data, nodes: 'db0[1-3]', capacity: 100Gi, write: true}
        apps:
          galera:
            instantiate: true
            options: {delete: false}
            pods:
              galera:
                kind: StatefulSet
                sched: {replicas: 3}
                service: {headless: true, ports: [3306]}
                run_as: mysql
                groups: [mysql]
                pvc: {data: {}}
                images:
                  - image: mariadb:11.4
                    pull: IfNotPresent
                    command:
                      - bash
                      - -ec
                      - |
                        # Only the first member founds the cluster, and only with no data and no peer.
                        if [[ $HOSTNAME == galera-0 && ! -e /var/lib/mysql/grastate.dat ]] &&
                          ! getent hosts galera-1.galera-ss galera-2.galera-ss | grep -q .; then
                          set -- --wsrep-new-cluster
                        fi
                        exec docker-entrypoint.sh mariadbd --binlog-format=ROW --innodb-autoinc-lock-mode=2 \
                          --wsrep-on=ON --wsrep-provider=/usr/lib/galera/libgalera_smm.so \
                          --wsrep-cluster-address=gcomm://galera-0.galera-ss,galera-1.galera-ss,galera-2.galera-ss \
                          --wsrep-node-address="$POD_IP" "$@"
                    env:
                      - {name: MARIADB_ROOT_PASSWORD, value: secret@galera/root-password}
                      - {name: POD_IP, value: fieldref@status.podIP}
                    ports: [3306, 4444, 4567, 4568]
                    mappings:
                      - {name: data, mount: /var/lib/mysql}
                    resources:
                      request: {cpu: 1, mem: 2Gi}
                      limit: {mem: 4Gi}
                    probes:
                      - {type: readiness, command: [healthcheck.sh, --connect, --galera_online], timeout: 5}
