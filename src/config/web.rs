//! The start of every HTTP client.

pub fn client() -> reqwest::ClientBuilder {
    #[expect(deprecated, reason = "the provider that replaces it needs a large native build")]
    rustls::crypto::ring::default_provider().install_default().ok();
    reqwest::Client::builder()
}
