//! Salt's data: YAML, references, grains and targets.
