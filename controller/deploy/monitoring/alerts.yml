# Prometheus alert rules for Granary. Scrape each installation, with all its replicas, as one job.
# Only the leader counts the fleet, so gauges are taken with `max`, and an alert outlasts a change of leader.
groups:
  - name: granary
    rules:
      - alert: GranaryAbsent
        expr: absent(granary_leader)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Granary controller answers
          description: Pods keep running, but no change reaches the cluster. Check the controller and its --metrics-listen.

      - alert: GranaryHasNoSingleLeader
        expr: sum by (job) (granary_leader) != 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} replicas of {{ $labels.job }} lead, instead of one"
          description: Read the replicas' logs, and check that the job scrapes only one installation.

      - alert: GranaryStoreFailing
        expr: sum by (job) (increase(granary_store_errors_total[5m])) > 0
        labels: {severity: critical}
        annotations:
          summary: The controller cannot save changes
          description: A change takes effect only once it is saved. The controller's log gives the reason.

      - alert: GranaryApiUnavailable
        expr: sum by (job) (increase(granary_api_errors_total{class="unavailable"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The controller keeps failing to reach the Kubernetes API
          description: Changes wait, and are retried. Check the API server and the way to it.

      - alert: GranaryInputFaulty
        expr: max by (job, input) (granary_input_faults) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The controller cannot use its {{ $labels.input }}
          description: The last good state stays in force. The controller's log names the fault.

      - alert: GranaryObjectsFailing
        expr: max by (job) (granary_objects{state="failed"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} objects cannot be written"
          description: "`granary nodes` shows whose they are, and why."

      - alert: GranaryServicesRefused
        expr: max by (job) (granary_services{state="refused"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} services are refused"
          description: Each keeps its last good state. `granary nodes` gives the reasons.

      - alert: GranaryServicesUnready
        expr: max by (job) (granary_unready_services) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} services lack ready pods"
          description: "`granary nodes` shows which, and what keeps them from starting."

      - alert: GranaryRolloutStalled
        # A rollout that advances releases some service every few minutes.
        expr: >-
          max by (job) (granary_services{state="held"}) > 0
          and sum by (job) (changes(granary_services{state="held"}[15m])) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} services are held, and none advances"
          description: They wait for other nodes' pods to become ready, or for `granary prune --confirm`. See `granary nodes`.

      - alert: GranaryRemovalsHeld
        expr: max by (job) (granary_held_removals) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} removals wait for a decision"
          description: "`granary prune` lists them. Declare them again, or run `granary prune --confirm`."

      - alert: GranaryNodesAway
        expr: max by (job) (granary_nodes{state="away"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} nodes are not connected"
          description: Their services stay, but their edits do not arrive. `granary nodes` shows when each was last seen.

      - alert: GranaryCertificateExpiring
        # Certificates last a year by default and renew at half-life. Lower this with --certificate-ttl.
        expr: min by (job) (granary_certificate_expiry_timestamp_seconds) - time() < 30 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: A node's certificate has less than 30 days left
          description: A node renews only while it is connected. Bring it back, or run `granary node forget`.

      - alert: GranaryChangesSlow
        expr: histogram_quantile(0.9, sum by (job, le) (rate(granary_change_to_api_seconds_bucket[10m]))) > 5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A tenth of changes take over {{ $value | humanizeDuration }} to reach the cluster
          description: Check the latency of the API server and of the controller's store.

      - alert: GranaryNodesWaiting
        expr: max by (job) (granary_nodes{state="waiting"}) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} nodes wait to be accepted"
          description: Run `granary node accept` or `granary node forget`.

      - alert: GranaryLeftPaused
        expr: max by (job) (granary_paused_nodes) > 0
        for: 4h
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} nodes have been paused for hours"
          description: Run `granary resume` once the repair is done.
