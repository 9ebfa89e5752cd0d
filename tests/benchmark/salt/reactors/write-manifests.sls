{% if data["fun"] == "mine.update" %}
write-manifests:
  local.state.sls:
    - tgt: control
    - args:
        - mods: manifests
        - concurrent: true
        - pillar: {output: {{ opts["edits_output"] | json }}}
{% endif %}
