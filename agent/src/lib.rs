//! Publishes a node's grain to the Granary controller.
