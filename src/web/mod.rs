//! The dashboard.

pub fn routes() -> axum::Router<crate::service::Service> {
    axum::Router::new()
}
