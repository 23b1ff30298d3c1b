//! The parts of the API's description that no single handler owns.

use std::sync::Arc;

use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, OpenApi, Ref, ResponseBuilder};

use super::problem::{self, Problem};

#[derive(utoipa::OpenApi)]
#[openapi(
    info(title = "siltline", description = "Loads slowly changing dimensions into a PostgreSQL warehouse."),
    components(schemas(Problem)),
    security(("token" = []), ()),
    tags(
        (name = "connections", description = "Where sources are."),
        (name = "jobs", description = "What is loaded, and how."),
        (name = "runs", description = "Loads that are waiting, in progress or over."),
        (name = "batches", description = "Several jobs, run by one request."),
        (name = "system", description = "The daemon itself."),
    )
)]
struct Outline;

pub fn outline() -> OpenApi {
    let mut outline = <Outline as utoipa::OpenApi>::openapi();
    let token = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    outline.components.get_or_insert_default().add_security_scheme("token", token);
    outline
}

/// The finished description, as YAML.
#[derive(Clone)]
pub struct Description(pub Arc<str>);

impl Description {
    /// Any operation may answer with a problem document.
    pub fn new(mut api: OpenApi) -> Self {
        let problem = |meaning: &str| {
            let content = Content::new(Some(Ref::from_schema_name("Problem")));
            ResponseBuilder::new().description(meaning).content(problem::MEDIA_TYPE, content).build().into()
        };
        let paths = api.paths.paths.values_mut();
        for operation in paths.flat_map(|path| [&mut path.get, &mut path.put, &mut path.post, &mut path.delete]) {
            let Some(operation) = operation else { continue };
            operation.responses.responses.extend([
                ("4XX".to_owned(), problem("Refused; `code` says why.")),
                ("503".to_owned(), problem("The warehouse is out of reach.")),
            ]);
        }
        Self(api.to_yaml().expect("a description is plain data").into())
    }
}
