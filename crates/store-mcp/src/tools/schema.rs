//! JSON schemas from Rust types, with nothing in them that a model or a validator doesn't need.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::Value;

/// The schema of a tool's arguments.
pub(super) fn input<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with_transform(RecursiveTransform(drop_null));
    let mut schema = generate::<T>(settings);
    // Some models' APIs refuse an object without this key.
    if schema.get("properties").is_none() {
        schema["properties"] = serde_json::json!({});
    }
    schema
}

/// The schema of a tool's result.
pub(super) fn output<T: JsonSchema>() -> Value {
    let bare = RecursiveTransform(|schema: &mut Schema| drop(schema.remove("description")));
    generate::<T>(SchemaSettings::draft2020_12().for_serialize().with_transform(bare))
}

fn generate<T: JsonSchema>(mut settings: SchemaSettings) -> Value {
    settings.meta_schema = None;
    settings.inline_subschemas = true;
    let generator = settings.with_transform(RecursiveTransform(trim)).into_generator();
    let mut schema = generator.into_root_schema_for::<T>();
    schema.remove("description");
    schema.insert("type".into(), "object".into());
    schema.into()
}

fn trim(schema: &mut Schema) {
    let Some(keywords) = schema.as_object_mut() else { return };
    keywords.retain(|keyword, value| match keyword.as_str() {
        // Validators warn of formats such as `uint64`, which only Rust knows.
        "title" | "format" | "default" => false,
        "description" => value != "",
        "additionalProperties" => value != true,
        _ => true,
    });
    // Some clients refuse `true`, which means any value, where they expect a property's schema.
    let properties = keywords.get_mut("properties").and_then(Value::as_object_mut);
    for property in
        properties.into_iter().flat_map(|all| all.values_mut()).filter(|schema| **schema == true)
    {
        *property = serde_json::json!({});
    }
}

/// An optional argument is simply left out, and some models' APIs refuse a list of types.
fn drop_null(schema: &mut Schema) {
    if let Some(Value::Array(values)) = schema.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let Some(Value::Array(types)) = schema.get_mut("type") {
        types.retain(|name| name != "null");
        if let [only] = types.as_mut_slice() {
            let only = only.take();
            schema.insert("type".into(), only);
        }
    }
}
