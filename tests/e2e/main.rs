//! End-to-end tests, a module for each feature. They share one binary so as to be linked once.

#![cfg(test)]

mod blast_radius;
mod control_pillar;
mod crashes;
mod demo;
mod docs;
mod drift;
mod faults;
mod fixtures;
mod grpc;
mod harness;
mod identity;
mod inventories;
mod language;
mod limits;
mod mine;
mod ownership;
mod policy;
mod pool_services;
mod privacy;
mod render;
mod restarts;
mod status;
mod watching;
