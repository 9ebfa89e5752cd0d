//! End-to-end tests, a module for each feature. They share one binary so as to be linked once.

#![cfg(test)]

mod blast_radius;
mod command_line;
mod config_maps;
mod control_pillar;
mod crashes;
mod demo;
mod deployment;
mod diff;
mod docs;
mod drift;
mod failover;
mod faults;
mod fixtures;
mod grpc;
mod harness;
mod identity;
mod inventories;
mod language;
mod limits;
mod local_volumes;
mod metrics;
mod mine;
mod ownership;
mod packages;
mod policy;
mod pool_services;
mod privacy;
mod render;
mod restarts;
mod rollout_status;
mod states;
mod status;
mod stores;
mod systemd;
mod targeting;
mod watching;
