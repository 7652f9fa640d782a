//! Executables that stand in for agents and servers.
