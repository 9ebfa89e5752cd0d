//! End-to-end tests, a module for each feature. They share one binary so as to be linked once.

#![cfg(test)]

mod control_pillar;
mod demo;
mod docs;
mod drift;
mod fixtures;
mod grpc;
mod harness;
mod inventories;
mod language;
mod mine;
mod pool_services;
mod privacy;
mod render;
mod restarts;
mod status;
mod watching;
