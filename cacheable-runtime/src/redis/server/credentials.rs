//! Logins and certificates, which are fetched again at each reconnect because they can expire.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, fs, thread};

use futures_channel::oneshot;
use parking_lot::Mutex;
use redis::{ClientTlsConfig, RedisResult, TlsCertificates};

use super::connection::wait_for;
use super::errors::setup;

/// Lets the several connections of one reconnect share one fetch.
const RECENT_FOR: Duration = Duration::from_secs(5);

/// A fetch that takes longer is taken for hung, and another is started.
const ABANDON_AFTER: Duration = Duration::from_secs(30);

/// Bounds the threads that a callback which never returns can keep.
const MOST_FETCHES: usize = 4;

/// What the next connections log in with; see [`Redis::builder`](super::super::Redis::builder).
///
/// It starts as the URL has it, and each method replaces one part. Certificates are used only
/// with a `rediss` URL.
#[derive(Clone, Default)]
pub struct RedisCredentials {
    pub(super) login: Login,
    pub(super) sentinel_login: Login,
    ca: Option<Vec<u8>>,
    client: Option<ClientTlsConfig>,
}

#[derive(Clone, Default)]
pub(super) struct Login {
    pub user: Option<String>,
    pub password: Option<String>,
}

impl RedisCredentials {
    /// The ACL user.
    pub fn user(&mut self, user: impl Into<String>) -> &mut Self {
        self.login.user = Some(user.into());
        self
    }

    /// The password or token.
    pub fn password(&mut self, password: impl Into<String>) -> &mut Self {
        self.login.password = Some(password.into());
        self
    }

    /// The user for the Sentinels themselves.
    pub fn sentinel_user(&mut self, user: impl Into<String>) -> &mut Self {
        self.sentinel_login.user = Some(user.into());
        self
    }

    /// The password for the Sentinels themselves.
    pub fn sentinel_password(&mut self, password: impl Into<String>) -> &mut Self {
        self.sentinel_login.password = Some(password.into());
        self
    }

    /// The authorities to trust in place of the system's, as PEM.
    pub fn ca(&mut self, pem: impl Into<Vec<u8>>) -> &mut Self {
        self.ca = Some(pem.into());
        self
    }

    /// A client certificate and its private key, as PEM.
    pub fn client_certificate(
        &mut self,
        cert: impl Into<Vec<u8>>,
        key: impl Into<Vec<u8>>,
    ) -> &mut Self {
        self.client = Some(ClientTlsConfig { client_cert: cert.into(), client_key: key.into() });
        self
    }

    pub(super) fn certificates(&self) -> TlsCertificates {
        TlsCertificates { client_tls: self.client.clone(), root_cert: self.ca.clone() }
    }
}

impl fmt::Debug for RedisCredentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisCredentials").finish_non_exhaustive()
    }
}

#[derive(Clone, Default)]
pub(super) struct PemFiles {
    pub ca: Option<PathBuf>,
    /// The certificate and its key.
    pub client: Option<(PathBuf, PathBuf)>,
}

type Callback =
    dyn Fn(&mut RedisCredentials) -> Result<(), Box<dyn Error + Send + Sync>> + Send + Sync;

/// Where credentials come from: the URL, then its files, then the user's callback.
#[derive(Clone)]
struct Origin {
    logins: RedisCredentials,
    files: PemFiles,
    callback: Option<Arc<Callback>>,
}

pub(crate) struct CredentialSource {
    /// Each running fetch holds a clone.
    origin: Arc<Origin>,
    /// It outlasts an attempt to connect, so that the next attempt can use a slow answer.
    fetch: tokio::sync::Mutex<Option<Fetch>>,
    latest: Mutex<Option<(Instant, RedisCredentials)>>,
}

struct Fetch {
    began: Instant,
    outcome: oneshot::Receiver<Result<RedisCredentials, String>>,
}

impl CredentialSource {
    pub(super) fn new(login: Login, sentinel_login: Login, files: PemFiles) -> Self {
        let logins = RedisCredentials { login, sentinel_login, ..Default::default() };
        let origin = Arc::new(Origin { logins, files, callback: None });
        Self { origin, fetch: Default::default(), latest: Mutex::default() }
    }

    pub fn set_callback(&mut self, callback: Arc<Callback>) {
        Arc::make_mut(&mut self.origin).callback = Some(callback);
    }

    /// Reads the files on this thread, and leaves the callback out.
    pub(super) fn of_url(&self) -> Result<RedisCredentials, String> {
        self.origin.read_files()
    }

    pub(super) async fn recent(&self, limit: Duration) -> RedisResult<RedisCredentials> {
        let latest = self.latest.lock().clone();
        match latest {
            Some((fetched, credentials)) if fetched.elapsed() < RECENT_FOR => Ok(credentials),
            _ => self.renew(limit).await,
        }
    }

    pub(super) async fn renew(&self, limit: Duration) -> RedisResult<RedisCredentials> {
        let Origin { logins, files, callback } = &*self.origin;
        if callback.is_none() && files.ca.is_none() && files.client.is_none() {
            return Ok(logins.clone());
        }
        let outcome = wait_for(limit, self.fetch()).await;
        let credentials = outcome.unwrap_or_else(|| Err(NO_ANSWER.into())).map_err(setup)?;
        *self.latest.lock() = Some((Instant::now(), credentials.clone()));
        Ok(credentials)
    }

    /// The passwords in use, to be kept out of messages.
    pub(super) fn passwords(&self) -> Vec<String> {
        let latest = self.latest.lock();
        let current = latest.as_ref().map_or(&self.origin.logins, |(_, latest)| latest);
        let passwords = [&current.login.password, &current.sentinel_login.password];
        passwords.into_iter().flatten().filter(|password| !password.is_empty()).cloned().collect()
    }

    async fn fetch(&self) -> Result<RedisCredentials, String> {
        let mut running = self.fetch.lock().await;
        let fetch = match running.take().filter(|fetch| fetch.began.elapsed() < ABANDON_AFTER) {
            Some(fetch) => fetch,
            None => self.start_fetch()?,
        };
        let outcome = (&mut running.insert(fetch).outcome).await;
        *running = None;
        outcome.unwrap_or_else(|_| Err("the `credentials` callback panicked".into()))
    }

    /// Not on Tokio's blocking pool, where a hung callback would hold up DNS and shutting down.
    fn start_fetch(&self) -> Result<Fetch, String> {
        if Arc::strong_count(&self.origin) > MOST_FETCHES {
            return Err(NO_ANSWER.into());
        }
        let (origin, (reply, outcome)) = (self.origin.clone(), oneshot::channel());
        thread::Builder::new()
            .name("cacheable-credentials".into())
            .spawn(move || drop(reply.send(origin.fetch())))
            .map_err(|error| format!("cannot start a thread to fetch credentials: {error}"))?;
        Ok(Fetch { began: Instant::now(), outcome })
    }
}

const NO_ANSWER: &str = "the `credentials` callback or a PEM file has not answered yet";

impl Origin {
    fn fetch(&self) -> Result<RedisCredentials, String> {
        let mut credentials = self.read_files()?;
        if let Some(callback) = &self.callback {
            // The error may quote a token.
            callback(&mut credentials).map_err(|_| "the `credentials` callback failed")?;
        }
        Ok(credentials)
    }

    fn read_files(&self) -> Result<RedisCredentials, String> {
        let read = |name: &str, path: &Path| {
            fs::read(path).map_err(|error| format!("cannot read the `{name}` file: {error}"))
        };
        let mut credentials = self.logins.clone();
        if let Some((cert, key)) = &self.files.client {
            credentials.client_certificate(read("cert", cert)?, read("key", key)?);
        }
        if let Some(ca) = &self.files.ca {
            let pem = read("ca", ca)?;
            if !String::from_utf8_lossy(&pem).contains("BEGIN CERTIFICATE") {
                return Err("`ca` must name a PEM file of certificates".into());
            }
            credentials.ca(pem);
        }
        Ok(credentials)
    }
}
