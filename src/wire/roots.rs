//! The authorities that the operating system trusts.
//!
//! The driver adds them to whichever one a URL names, and has no switch for that. So they are read once and then
//! hidden from the process, and only those who ask for them get them.

use std::sync::OnceLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;

static SYSTEM: OnceLock<Vec<CertificateDer<'static>>> = OnceLock::new();

/// # Safety
///
/// It changes the environment, so no other thread may exist.
pub unsafe fn set_aside() {
    system();
    // SAFETY: the caller vouches for it.
    unsafe {
        std::env::set_var("SSL_CERT_FILE", "/dev/null");
        std::env::remove_var("SSL_CERT_DIR");
    }
}

pub fn system() -> &'static [CertificateDer<'static>] {
    SYSTEM.get_or_init(|| {
        let found = rustls_native_certs::load_native_certs().certs.into_iter();
        found.filter(|root| RootCertStore::empty().add(root.clone()).is_ok()).collect()
    })
}

pub fn for_https() -> impl Iterator<Item = reqwest::Certificate> {
    system().iter().filter_map(|root| reqwest::Certificate::from_der(root).ok())
}

pub fn system_as_pem() -> Vec<u8> {
    let block = |root: &CertificateDer| {
        format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", BASE64_STANDARD.encode(root))
    };
    system().iter().map(block).collect::<String>().into_bytes()
}
