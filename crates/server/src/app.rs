//! Puts a tower together, runs it and drains it.

use std::time::Duration;

use autopilot_core::StoreError;
use autopilot_store_local::sql;
use axum::Router;
use secrecy::ExposeSecret;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use crate::auth::SignInLink;
use crate::web::{self, Routes, Site};
use crate::{Settings, StartError, Tower, database, mcp, operations, pages, relay, rest};

/// Every route that the tower has. Each area adds its own here, and nowhere else.
async fn routes(tower: &Tower) -> Result<Routes, StartError> {
    let relay = relay::Relay::start(tower).await?;
    let routes = operations::routes(tower)
        .and(mcp::routes(tower))
        .and(rest::routes(tower))
        .and(relay.routes())
        .and(pages::routes(tower, &relay));
    Ok(web::openapi::described(routes))
}

/// A tower that listens, and answers once it is [run](Server::run).
pub struct Server {
    tower: Tower,
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    router: Router,
    first_link: Option<SignInLink>,
}

impl Server {
    /// Binds the address, opens and migrates the database, and makes the first admin if there is none.
    pub async fn start(settings: Settings) -> Result<Self, StartError> {
        allow_many_connections();
        let tls = settings.tls.as_ref().map(web::tls::acceptor).transpose()?;
        let cant_listen = |source| StartError::Listen { address: settings.listen.clone(), source };
        let listener = TcpListener::bind(&settings.listen).await.map_err(cant_listen)?;
        let address = listener.local_addr().map_err(cant_listen)?;
        if !address.ip().is_loopback() && !settings.base_url().starts_with("https") {
            tracing::warn!(
                "listening on the network without TLS: clients refuse to send tokens here until the tower has a certificate or an https proxy"
            );
        }
        let site = Site::new(&settings, address);
        let db = database::open(settings.database.expose_secret()).await?;
        // SQLite opens a read-only file without a word, and such a tower must not call itself ready.
        db.execute(sql!("UPDATE users SET role = role WHERE 1 = 0")).await?;
        let tower = Tower::new(db, site, settings);
        let router = web::router(&tower, routes(&tower).await?, pages::failure);
        let first_link = tower.accounts().first_link(&tower.base_url(&Default::default())).await;
        let first_link = first_link.map_err(|error| StoreError::Database(error.message))?;
        Ok(Self { tower, listener, tls, router, first_link })
    }

    /// The scheme, address and port that it listens on.
    pub fn listening(&self) -> &str {
        self.tower.site().own_url()
    }

    /// Where users find it.
    pub fn url(&self) -> String {
        self.tower.base_url(&Default::default())
    }

    /// A way in for the first admin, for as long as no admin has come in.
    pub fn first_link(&self) -> Option<&SignInLink> {
        self.first_link.as_ref()
    }

    /// Serves until `stop` resolves, and then until the requests under way are answered.
    pub async fn run(self, stop: impl Future<Output = ()>) {
        let Self { tower, listener, tls, router, .. } = self;
        tracing::info!(address = tower.site().own_url(), "the tower is up");
        let serve = async {
            tokio::select! {
                () = web::listener::accept(&tower, listener, tls, router) => {}
                () = stop => {}
            }
            tracing::info!("draining");
            let limit = Duration::from_secs(tower.settings().drain_seconds.into());
            if tokio::time::timeout(limit, tower.drain()).await.is_err() {
                tracing::warn!("cutting off requests that outlasted `drain_seconds`");
            }
        };
        tokio::select! {
            () = serve => tracing::info!("the tower has stopped"),
            never = tower.authenticator().keep_current() => match never {},
        }
    }
}

/// Each bridge holds a connection, and the usual soft limit is 1,024 files.
fn allow_many_connections() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let limit = getrlimit(Resource::Nofile);
        if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit })
        {
            tracing::debug!(%error, "can't raise the limit on open files");
        }
    }
}
