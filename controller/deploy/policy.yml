# What nodes may ask for beyond themselves: see docs/policy.md.
grants: []
