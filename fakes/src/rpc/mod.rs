//! JSON-RPC 2.0, as the agent protocols speak it.
