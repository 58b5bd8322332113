//! Accounts, kept in memory so that a call reads no database.
//!
//! **Invariant:** every change to an account goes through [`Relay::commit`], which has dropped the
//! old copy on each reachable replica by the time it returns. [`Directory::refresh`] catches the rest.

use std::collections::HashMap;
use std::sync::Arc;

use autopilot_core::StoreResult;
use autopilot_store_local::sql;
use autopilot_store_local::sql::{Db, Outcome, Statement};
use parking_lot::{Mutex, RwLock};
use tokio::sync::watch;

use super::Relay;
use super::account::Account;
use super::replicas::Request;
use crate::UserId;

#[derive(Default)]
struct Slot {
    /// How often the copy was dropped, and the copy.
    copy: Mutex<(u64, Option<Arc<Account>>)>,
    loading: tokio::sync::Mutex<()>,
    stirred: watch::Sender<()>,
}

#[derive(Default)]
pub(super) struct Directory {
    slots: RwLock<HashMap<UserId, Arc<Slot>>>,
    /// Users' names never change.
    users: RwLock<HashMap<String, UserId>>,
}

impl Directory {
    fn find(&self, owner: UserId) -> Option<Arc<Slot>> {
        self.slots.read().get(&owner).cloned()
    }

    fn slot(&self, owner: UserId) -> Arc<Slot> {
        self.find(owner).unwrap_or_else(|| Arc::clone(self.slots.write().entry(owner).or_default()))
    }

    /// Changes whenever one of `owner`'s listings may have.
    pub(super) fn watch(&self, owner: UserId) -> watch::Receiver<()> {
        self.slot(owner).stirred.subscribe()
    }

    pub(super) fn stir(&self, owner: UserId) {
        if let Some(slot) = self.find(owner) {
            slot.stirred.send_replace(());
        }
    }

    pub(super) fn forget(&self, owner: UserId) {
        if let Some(slot) = self.find(owner) {
            let mut copy = slot.copy.lock();
            *copy = (copy.0 + 1, None);
            slot.stirred.send_replace(());
        }
    }

    /// Drops each copy that the database has moved on from.
    pub(super) async fn refresh(&self, db: &Db) -> StoreResult<()> {
        if self.slots.read().is_empty() {
            return Ok(());
        }
        for row in db.rows(sql!("SELECT owner_id, revision FROM relay_accounts")).await? {
            let (owner, revision): (_, i64) = (row.parse(0)?, row.get(1)?);
            let copy = self.find(owner).and_then(|slot| slot.copy.lock().1.clone());
            if copy.is_some_and(|account| account.revision != revision) {
                self.forget(owner);
            }
        }
        Ok(())
    }
}

impl Relay {
    pub(super) async fn user_id(&self, name: &str) -> StoreResult<Option<UserId>> {
        if let Some(id) = self.directory.users.read().get(name) {
            return Ok(Some(*id));
        }
        let Some(user) = Box::pin(self.tower.user_named(name)).await? else { return Ok(None) };
        self.directory.users.write().insert(user.name.to_string(), user.id);
        Ok(Some(user.id))
    }

    pub(super) async fn account(&self, owner: UserId) -> StoreResult<Arc<Account>> {
        let slot = self.directory.slot(owner);
        if let Some(account) = slot.copy.lock().1.clone() {
            return Ok(account);
        }
        let _turn = slot.loading.lock().await;
        let drops = match &*slot.copy.lock() {
            (_, Some(account)) => return Ok(Arc::clone(account)),
            (drops, None) => *drops,
        };
        // Boxed, so that every call doesn't carry the room for it.
        let account = Arc::new(Box::pin(Account::load(self.tower.db(), owner)).await?);
        let mut copy = slot.copy.lock();
        if copy.0 == drops {
            copy.1 = Some(Arc::clone(&account));
        }
        Ok(account)
    }

    /// Changes `owner`'s account, and gives an outcome for each statement.
    pub(super) async fn commit(
        &self,
        owner: UserId,
        statements: Vec<Statement>,
    ) -> StoreResult<Vec<Outcome>> {
        let mut all = vec![sql!(
            "INSERT INTO relay_accounts (owner_id, revision, log_payloads) VALUES ($1, 1, 0)
             ON CONFLICT (owner_id) DO UPDATE SET revision = relay_accounts.revision + 1",
            owner.to_string()
        )];
        all.extend(statements);
        let outcomes = self.tower.db().write(all).await?;
        self.directory.forget(owner);
        self.tell_replicas(Request::Changed(owner)).await;
        Ok(outcomes.into_iter().skip(1).collect())
    }

    /// [`Relay::commit`] for one statement. It says whether a row changed.
    pub(super) async fn commit_one(
        &self,
        owner: UserId,
        statement: Statement,
    ) -> StoreResult<bool> {
        Ok(self.commit(owner, vec![statement]).await?.iter().any(|outcome| outcome.changed > 0))
    }
}
