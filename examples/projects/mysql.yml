# A MySQL (MariaDB) master on db01, and slaves on db02 and db03. It needs:
#
#   granary-agent run --volume-root /mnt/ssd/volumes ...     on each of them
#   kubectl -n mysql create secret generic mysql --from-file=root-password --from-file=replication-password
kubernetes:
  control:
    storage:
      ssd: {mount: /mnt/ssd/volumes}
    project:
      mysql:
        uids:
          mysql: {id: 999}
        gids:
          mysql: {id: 999}
        local_volumes:
          master: {volume: ssd, path: master, nodes: [db01], capacity: 100Gi, write: true}
          slave: {volume: ssd, path: slave, nodes: [db02, db03], capacity: 100Gi, write: true}
        apps:
          master:
            instantiate: true
            options: {delete: false}
            pods:
              mysql_master:
                kind: StatefulSet
                service: {ports: [3306]}
                run_as: mysql
                groups: [mysql]
                pvc: {master: {}}
                images:
                  - image: mariadb:11.4
                    pull: IfNotPresent
                    command: [docker-entrypoint.sh, mariadbd, --server-id=1, --log-bin, --log-basename=mysql]
                    env:
                      - {name: MARIADB_ROOT_PASSWORD, value: secret@mysql/root-password}
                      - {name: MARIADB_REPLICATION_USER, value: replication}
                      - {name: MARIADB_REPLICATION_PASSWORD, value: secret@mysql/replication-password}
                    mappings:
                      - {name: master, mount: /var/lib/mysql}
                    probes:
                      - {type: readiness, command: [healthcheck.sh, --connect, --innodb_initialized], timeout: 5}
          slave:
            instantiate: true
            pods:
              mysql_slave:
                kind: StatefulSet
                sched: {replicas: 2}
                service: {headless: true, ports: [3306]}
                run_as: mysql
                groups: [mysql]
                pvc: {slave: {}}
                images:
                  - image: mariadb:11.4
                    pull: IfNotPresent
                    command:
                      - bash
                      - -ec
                      - exec docker-entrypoint.sh mariadbd --server-id="10${HOSTNAME##*-}" --log-basename=mysql --read-only
                    env:
                      - {name: MARIADB_ROOT_PASSWORD, value: secret@mysql/root-password}
                      - {name: MARIADB_MASTER_HOST, value: mysql-master}
                      - {name: MARIADB_REPLICATION_USER, value: replication}
                      - {name: MARIADB_REPLICATION_PASSWORD, value: secret@mysql/replication-password}
                    mappings:
                      - {name: slave, mount: /var/lib/mysql}
                    probes:
                      - {type: readiness, command: [healthcheck.sh, --connect, --innodb_initialized], timeout: 5}
