//! Stand-ins for agents and the tools that they talk to.
