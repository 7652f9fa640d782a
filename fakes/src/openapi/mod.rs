//! Holding the requests of an `http` fake to the user's own OpenAPI file.

mod document;
mod invalid;
mod read_only;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use jsonschema::{Draft, Validator};
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use regex::Regex;
use serde_json::{Value, json};

use crate::RequestView;
use document::resolve;

pub(crate) struct OpenApi {
    document: Value,
    /// The most specific first.
    templates: Vec<Template>,
    /// By the text of their schema. A large spec has thousands, so each is made on first use.
    validators: Mutex<HashMap<String, Arc<Validator>>>,
}

struct Template {
    /// The key under `paths`.
    path: String,
    /// Matches a request's path below the server's, with a group for each of `names`.
    pattern: Regex,
    names: Vec<String>,
}

/// Why a request does not conform.
pub(crate) struct Breach {
    pub status: u16,
    pub message: String,
}

fn breach<T>(status: u16, message: String) -> Result<T, Breach> {
    Err(Breach { status, message })
}

impl OpenApi {
    pub fn load(path: &Path) -> Result<Self, String> {
        let document = document::load(path)?;
        let paths = document["paths"].as_object().into_iter().flatten();
        let paths = paths.filter(|(path, _)| path.starts_with('/'));
        let mut templates =
            paths.map(|(path, _)| Template::new(path)).collect::<Result<Vec<_>, _>>()?;
        templates.sort_by_key(|template| template.names.len());
        Ok(Self { document, templates, validators: Mutex::default() })
    }

    pub fn check(&self, view: &RequestView) -> Result<(), Breach> {
        let method = view.method.to_ascii_lowercase();
        let mut is_known_path = false;
        for template in &self.templates {
            let item = resolve(&self.document, &self.document["paths"][&template.path]);
            let Some(arguments) = template.arguments(&view.path, &self.prefixes(item, &method))
            else {
                continue;
            };
            is_known_path = true;
            if let Some(operation) = item.get(&method) {
                self.check_parameters([operation, item], &arguments, view)?;
                return self.check_body(resolve(&self.document, &operation["requestBody"]), view);
            }
        }
        match is_known_path {
            true => breach(405, format!("the spec has no {} on {}", view.method, view.path)),
            false => breach(404, format!("the spec has no path {}", view.path)),
        }
    }

    /// The paths of the servers' URLs, with their variables at the defaults.
    fn prefixes(&self, item: &Value, method: &str) -> Vec<String> {
        let mut levels = [&item[method], item, &self.document].into_iter();
        let servers =
            levels.find_map(|level| level["servers"].as_array().filter(|all| !all.is_empty()));
        let prefix = |server: &Value| {
            let variables = server["variables"].as_object().into_iter().flatten();
            let url = server["url"].as_str().unwrap_or_default().to_owned();
            let url = variables.fold(url, |url, (name, variable)| {
                url.replace(
                    &format!("{{{name}}}"),
                    variable["default"].as_str().unwrap_or_default(),
                )
            });
            let path = match url.split_once("//") {
                Some((_, rest)) => rest.find('/').map_or("", |at| &rest[at..]),
                None => &url,
            };
            path.trim_end_matches('/').to_owned()
        };
        servers.map_or_else(|| vec![String::new()], |servers| servers.iter().map(prefix).collect())
    }

    /// A parameter of the operation overrides the path's of the same name.
    fn check_parameters(
        &self,
        levels: [&Value; 2],
        arguments: &HashMap<&str, String>,
        view: &RequestView,
    ) -> Result<(), Breach> {
        let mut seen = Vec::new();
        let declared = levels.into_iter().filter_map(|level| level["parameters"].as_array());
        for parameter in declared.flatten().map(|one| resolve(&self.document, one)) {
            let text = |key: &str| parameter[key].as_str().unwrap_or_default();
            let (name, place) = (text("name"), text("in"));
            let schema = resolve(&self.document, &parameter["schema"]);
            // An object is spread over other names, in ways that are not checked.
            if seen.contains(&(name, place)) || schema["type"] == "object" {
                continue;
            }
            seen.push((name, place));
            let values = match place {
                "path" => arguments.get(name).cloned().into_iter().collect(),
                "query" => fields(view.query.as_deref().unwrap_or_default().as_bytes(), name),
                "header" => view.header(name).map(Into::into).into_iter().collect(),
                _ => continue,
            };
            let what = format!("the {place} parameter `{name}`");
            if !values.is_empty() {
                self.conforms(schema, &self.typed(schema, &values), &what)?;
            } else if parameter["required"] == true {
                return breach(400, format!("{what} is required"));
            }
        }
        Ok(())
    }

    /// Text from a URL or a header, as the type that its schema asks for if it can be read so.
    fn typed(&self, schema: &Value, values: &[String]) -> Value {
        let scalar = |schema: &Value, text: &str| {
            let parsed = serde_json::from_str::<Value>(text).ok();
            let parsed = parsed.filter(|value| value.is_number() || value.is_boolean());
            let fits = |value: &Value| self.conforms(schema, value, "").is_ok();
            parsed.filter(|_| !fits(&text.into())).unwrap_or_else(|| text.into())
        };
        let mut variants = schema["anyOf"].as_array().into_iter().flatten().chain([schema]);
        match variants.find_map(|variant| variant.get("items")) {
            Some(item) => {
                let pieces = values.iter().flat_map(|value| value.split(','));
                pieces.map(|piece| scalar(item, piece)).collect()
            }
            None => values.last().map(|text| scalar(schema, text)).into(),
        }
    }

    fn check_body(&self, declared: &Value, view: &RequestView) -> Result<(), Breach> {
        let Some(content) = declared["content"].as_object() else {
            return Ok(());
        };
        if view.body().is_empty() {
            return match declared["required"] == true {
                true => breach(400, "a request body is required".into()),
                false => Ok(()),
            };
        }
        let media = essence(view.header("content-type").unwrap_or_default());
        let family = format!("{}/*", media.split('/').next().unwrap_or_default());
        let declared_as = |wanted: &str| content.iter().find(|(key, _)| essence(key) == wanted);
        let Some((_, entry)) = [&media, &family, "*/*"].into_iter().find_map(declared_as) else {
            let known = Vec::from_iter(content.keys().map(String::as_str)).join(", ");
            return breach(415, format!("the content type is `{media}`, and the spec has {known}"));
        };
        match (entry.get("schema"), view.json()) {
            _ if !media.ends_with("json") => Ok(()),
            (_, None) => breach(400, "the body is not JSON".into()),
            (Some(schema), Some(body)) => self.conforms(schema, body, "the body"),
            (None, _) => Ok(()),
        }
    }

    fn conforms(&self, schema: &Value, value: &Value, what: &str) -> Result<(), Breach> {
        if schema.is_null() {
            return Ok(());
        }
        match self.validator(schema)?.validate(value) {
            Ok(()) => Ok(()),
            Err(error) => match error.instance_path().as_str() {
                "" => breach(400, format!("{what}: {error}")),
                place => breach(400, format!("{what}, at {place}: {error}")),
            },
        }
    }

    fn validator(&self, schema: &Value) -> Result<Arc<Validator>, Breach> {
        let key = schema.to_string();
        if let Some(validator) = self.validators.lock().get(&key) {
            return Ok(validator.clone());
        }
        // The schema is applied at the document's root, where its references start.
        let mut root = self.document.clone();
        root["allOf"] = json!([schema]);
        let options = jsonschema::options().with_draft(Draft::Draft202012);
        let validator = match options.build(&root) {
            Ok(validator) => Arc::new(validator),
            Err(error) => {
                let unlocated = || (error.instance_path().to_string(), error.to_string());
                let (place, reason) =
                    invalid::locate(&self.document, schema).unwrap_or_else(unlocated);
                return breach(400, format!("the spec has an invalid schema at {place}: {reason}"));
            }
        };
        self.validators.lock().insert(key, validator.clone());
        Ok(validator)
    }
}

impl Template {
    fn new(path: &str) -> Result<Self, String> {
        let (mut pattern, mut names, mut rest) = (String::from("^"), Vec::new(), path);
        while let Some(((literal, name), after)) =
            rest.split_once('}').and_then(|(before, after)| Some((before.split_once('{')?, after)))
        {
            pattern += &regex::escape(literal);
            pattern += "([^/]+?)";
            names.push(name.into());
            rest = after;
        }
        let pattern = Regex::new(&format!("{pattern}{}$", regex::escape(rest)));
        Ok(Self {
            path: path.into(),
            pattern: pattern.map_err(|error| format!("the path {path}: {error}"))?,
            names,
        })
    }

    /// The value of each variable, if the path fits below one of the prefixes.
    fn arguments(&self, path: &str, prefixes: &[String]) -> Option<HashMap<&str, String>> {
        let mut rests = prefixes.iter().filter_map(|prefix| path.strip_prefix(prefix));
        let captures = rests.find_map(|rest| self.pattern.captures(rest))?;
        let values = captures.iter().skip(1).flatten();
        let values =
            values.map(|value| percent_decode_str(value.as_str()).decode_utf8_lossy().into());
        Some(self.names.iter().map(String::as_str).zip(values).collect())
    }
}

fn fields(form: &[u8], name: &str) -> Vec<String> {
    let named = form_urlencoded::parse(form).filter(|(key, _)| key == name);
    named.map(|(_, value)| value.into_owned()).collect()
}

/// A media type without its parameters.
fn essence(media: &str) -> String {
    media.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}
