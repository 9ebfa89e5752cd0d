update-mine:
  local.mine.update:
    - tgt: {{ data["id"] }}
