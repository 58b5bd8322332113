//! Stored secrets of every kind: making one, and finding what one stands for.

use std::collections::HashMap;

use autopilot_core::{StoreResult, time};
use autopilot_store_local::sql;
use autopilot_store_local::sql::{Row, Statement};
use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};

use super::caller::Grant;
use super::secret::{Digest, Kind};
use super::{Accounts, Role, Scopes, TokenId, UserId};

const SELECT: &str = "
    SELECT t.id, t.parent, u.id, u.name, u.role, t.scopes, t.expires_at,
           CASE WHEN t.kind = 'token' THEN t.expires_at ELSE p.expires_at END,
           COALESCE(t.revoked_at, p.revoked_at), u.disabled
    FROM tokens t JOIN users u ON u.id = t.owner LEFT JOIN tokens p ON p.id = t.parent";

const REVISION: &str = "SELECT CAST(COALESCE(SUM(access_revision), 0) AS BIGINT) FROM users";

/// A secret that is about to be made.
pub(super) struct NewSecret<'a> {
    pub(super) id: TokenId,
    pub(super) kind: Kind,
    pub(super) owner: UserId,
    pub(super) parent: Option<TokenId>,
    pub(super) name: Option<&'a str>,
    pub(super) scopes: Scopes,
    pub(super) created_at: Timestamp,
    pub(super) expires_at: Option<Timestamp>,
}

impl NewSecret<'_> {
    /// The secret, and the statement that stores its digest.
    pub(super) fn make(self) -> (SecretString, Statement) {
        let secret = self.kind.generate();
        let insert = sql!(
            "INSERT INTO tokens (id, digest, kind, owner, parent, name, prefix, scopes, created_at, expires_at)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)",
            self.id.to_string(),
            Digest::of(secret.expose_secret()).to_hex(),
            <&str>::from(self.kind),
            self.owner.to_string(),
            self.parent.map(|parent| parent.to_string()),
            self.name,
            prefix(&secret),
            self.scopes.to_string(),
            self.created_at,
            self.expires_at,
        );
        (secret, insert)
    }
}

/// Enough of a secret to tell it from others.
pub(super) fn prefix(secret: &SecretString) -> String {
    secret.expose_secret().chars().take(10).collect()
}

/// The statements that end a secret, and let every tower know.
pub(super) fn revoke(id: TokenId) -> [Statement; 2] {
    let id = id.to_string();
    [
        sql!(
            "UPDATE tokens SET revoked_at = $2 WHERE id = $1 AND revoked_at IS NULL",
            &id,
            time::now()
        ),
        sql!(
            "UPDATE users SET access_revision = access_revision + 1 WHERE id = (SELECT owner FROM tokens WHERE id = $1)",
            &id
        ),
    ]
}

/// What the database knows of a secret.
pub(super) enum Found {
    Good {
        grant: Grant,
        revision: i64,
    },
    /// It was good once. The text says why it isn't now.
    Ended(String),
    /// Nobody issued it.
    Unknown(&'static str),
}

impl Accounts {
    pub(super) async fn find(&self, kind: Kind, digest: Digest) -> StoreResult<Found> {
        // The revision is read first, so the grant is at least as new as it.
        let queries = vec![
            sql!(REVISION),
            sql!(
                format!("{SELECT} WHERE t.digest = $1 AND t.kind = $2"),
                digest.to_hex(),
                <&str>::from(kind)
            ),
        ];
        let outcomes = self.db.read(queries).await?;
        let mut rows = outcomes.iter().flat_map(|outcome| &outcome.rows);
        let (Some(revision), Some(row)) = (rows.next(), rows.next()) else {
            return Ok(match kind {
                Kind::Token => Found::Unknown("this tower doesn't know the token"),
                Kind::Link => {
                    Found::Unknown("this sign-in link has expired, or is not this tower's")
                }
                // Expired sessions are deleted, and a browser that still has one isn't guessing.
                Kind::Session => Found::Ended("the session has ended: sign in again".into()),
            });
        };
        let grant = read(row)?;
        let (disabled, revoked) = (row.get(9)?, row.get::<Option<Timestamp>>(8)?.is_some());
        let expired = grant.expires_at.filter(|at| *at <= time::now());
        Ok(Found::Ended(match (kind, expired) {
            _ if disabled => format!("the user `{}` is disabled", grant.name),
            (_, None) if !revoked => return Ok(Found::Good { grant, revision: revision.get(0)? }),
            (Kind::Token, Some(at)) => format!("the token expired at {at:.0}"),
            (Kind::Token, None) => "the token was revoked".into(),
            (Kind::Session, _) => "the session has ended: sign in again".into(),
            (Kind::Link, _) => "this sign-in link has been used, or has expired".into(),
        }))
    }

    /// A number that changes whenever a good secret may have ended or changed, other than by expiring.
    pub(crate) async fn revision(&self) -> StoreResult<i64> {
        self.db.row(sql!(REVISION)).await?.map_or(Ok(0), |row| row.get(0))
    }

    pub(super) async fn good_grants(&self) -> StoreResult<HashMap<TokenId, Grant>> {
        let select = sql!(
            format!(
                "{SELECT} WHERE t.revoked_at IS NULL AND p.revoked_at IS NULL AND u.disabled = 0
                 AND (t.expires_at IS NULL OR t.expires_at > $1)"
            ),
            time::now(),
        );
        let rows = self.db.rows(select).await?;
        rows.iter().map(|row| read(row).map(|grant| (grant.id, grant))).collect()
    }

    pub(super) async fn record_uses(&self, uses: Vec<(TokenId, Timestamp)>) -> StoreResult<()> {
        let update = |(id, at): (TokenId, Timestamp)| {
            sql!(
                "UPDATE tokens SET last_used_at = $2 WHERE id = $1 AND COALESCE(last_used_at, 0) < $2",
                id.to_string(),
                at,
            )
        };
        self.db.write(uses.into_iter().map(update).collect()).await.map(drop)
    }
}

fn read(row: &Row) -> StoreResult<Grant> {
    let role: Role = row.parse(4)?;
    Ok(Grant {
        id: row.parse(0)?,
        parent: row.get::<Option<&str>>(1)?.map(|_| row.parse(1)).transpose()?,
        user_id: row.parse(2)?,
        name: row.parse(3)?,
        role,
        scopes: row.parse::<Scopes>(5)?.within(role.scopes()),
        expires_at: row.get(6)?,
        horizon: row.get(7)?,
    })
}
