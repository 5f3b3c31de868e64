//! Tools for testing topologies and connectors.
