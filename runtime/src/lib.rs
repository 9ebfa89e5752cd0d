//! What the agent and the controller both need from their host.
