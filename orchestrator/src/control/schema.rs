//! The protocol as a list of methods, each with the JSON Schemas of its messages.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use super::VERSION;
use super::messages::*;

fn method<Params: JsonSchema, Result: JsonSchema>(schemas: &mut SchemaGenerator) -> Value {
    json!({ "params": schemas.subschema_for::<Params>(), "result": schemas.subschema_for::<Result>() })
}

pub fn json_schema() -> Value {
    let schemas = &mut SchemaSettings::draft07().into_generator();
    let methods = json!({
        "hello": method::<Hello, Greeting>(schemas),
        "sandbox.boot": method::<Boot, Handle>(schemas),
        "scope.open": method::<Open, Handle>(schemas),
        "scope.join": method::<Handle, Table>(schemas),
        "scope.add": method::<Add, Added>(schemas),
        "scope.reset": method::<Reset, Table>(schemas),
        "scope.audit": method::<Handle, Findings>(schemas),
        "output.search": method::<Search, Searched>(schemas),
        "scope.close": method::<Close, Closed>(schemas),
        "fake.reply": method::<Replies, Added>(schemas),
        "fake.requests": method::<AskRequests, Requests>(schemas),
        "step": method::<Step, StepResult>(schemas),
        "process.read": method::<ReadProcess, StepResult>(schemas),
        "file.read": method::<ReadFile, FileText>(schemas),
        "sql": method::<Query, Rows>(schemas),
    });
    let callbacks = json!({ "reply.compute": method::<Compute, backlot_fakes::Reply>(schemas) });
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "backlot protocol",
        "protocol": VERSION,
        "methods": methods,
        "callbacks": callbacks,
        "definitions": schemas.take_definitions(true),
    })
}
