//! Making, changing and sharing collections.

use std::sync::Arc;

use autopilot_bridge::api::{self, ALL, CollectionChange, CollectionId, NewCollection};
use autopilot_core::text::excerpt;
use autopilot_store_local::sql;
use autopilot_store_local::sql::Statement;
use http::StatusCode;

use super::Relay;
use super::account::{Account, Collection};
use super::fields::Fields;
use crate::{Actor, ApiError, ApiResult, Caller, Scope};

const MAX_COLLECTIONS: usize = 50;

/// A collection and the account that it is in.
pub(super) type Found = (Arc<Account>, Arc<Collection>);

pub(super) fn limit_exceeded(message: String) -> ApiError {
    ApiError::new(StatusCode::BAD_REQUEST, "LIMIT_EXCEEDED", message)
}

fn check(name: Option<&str>, description: Option<&str>) -> ApiResult<()> {
    let mut fields = Fields::default();
    if let Some(name) = name {
        fields.length("name", Some(name), 1..=100);
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || " -_".contains(c));
        if !is_plain || !name.contains(|c: char| c.is_ascii_alphanumeric()) {
            fields.fault(
                "name",
                "needs a letter or a digit, and may hold only those, spaces, `-` and `_`",
            );
        }
    }
    fields.length("description", description, 0..=500).finish()
}

impl Relay {
    async fn find(&self, caller: &Caller, id: CollectionId) -> ApiResult<Found> {
        let mut account = self.account(caller.user_id()).await?;
        if account.collection_by_id(id).is_none() {
            let owner = sql!("SELECT owner_id FROM collections WHERE id = $1", id.to_string());
            if let Some(row) = self.tower.db().row(owner).await? {
                account = self.account(row.parse(0)?).await?;
            }
        }
        let collection = account.collection_by_id(id).cloned();
        Ok((
            account,
            collection.ok_or_else(|| ApiError::not_found(format!("no collection `{id}`")))?,
        ))
    }

    /// A collection that the caller owns, or that is shared with them.
    pub(super) async fn visible(&self, caller: &Caller, id: CollectionId) -> ApiResult<Found> {
        let (account, collection) = self.find(caller, id).await?;
        if !account.admits(caller, &collection) {
            return Err(ApiError::forbidden(
                "that collection is another user's, and isn't shared with you",
            ));
        }
        Ok((account, collection))
    }

    /// A collection that the caller owns.
    pub(super) async fn owned(&self, caller: &Caller, id: CollectionId) -> ApiResult<Found> {
        let (account, collection) = self.find(caller, id).await?;
        if account.owner != caller.user_id() {
            return Err(ApiError::forbidden(
                "that collection is another user's: only its owner may do this",
            ));
        }
        Ok((account, collection))
    }

    /// A collection that the caller may change.
    pub(super) async fn changeable(&self, caller: &Caller, id: CollectionId) -> ApiResult<Found> {
        caller.require(Scope::CollectionWrite)?;
        self.owned(caller, id).await
    }

    fn describe(
        &self,
        caller: &Caller,
        account: &Account,
        collection: &Collection,
    ) -> api::Collection {
        let mine = account.owner == caller.user_id();
        let tools = collection.items.iter().map(|item| &item.tool);
        let tools = tools.filter(|tool| tool.offered.is_some() && tool.is_open_to(caller));
        api::Collection {
            id: collection.id,
            owner: account.owner_name.clone(),
            mine,
            slug: collection.slug.clone(),
            name: collection.name.clone(),
            description: collection.description.clone(),
            list_offline: collection.list_offline,
            shared_with: collection
                .guests
                .iter()
                .filter(|_| mine)
                .map(|(_, name)| name.clone())
                .collect(),
            tools: tools
                .map(|tool| api::CollectionTool {
                    name: tool.name.clone(),
                    bridge_id: tool.laptop.key.id,
                    laptop: tool.laptop.name.clone(),
                    server_id: tool.server_id.clone(),
                    tool_name: tool.tool_name.clone(),
                    available: self.is_connected(tool.laptop.key),
                })
                .collect(),
            path: format!("/api/mcp/{}/{}/http", account.owner_name, collection.slug),
        }
    }

    /// The caller's collections, `all` first, and then those that are shared with them.
    pub async fn collections(&self, caller: &Caller) -> ApiResult<Vec<api::Collection>> {
        let hosts = sql!(
            "SELECT DISTINCT owner_id FROM collections JOIN collection_shares ON collection_id = id
             WHERE user_id = $1 ORDER BY owner_id",
            caller.user_id().to_string()
        );
        let mut accounts = vec![self.account(caller.user_id()).await?];
        for row in self.tower.db().rows(hosts).await? {
            accounts.push(self.account(row.parse(0)?).await?);
        }
        let mut collections = Vec::new();
        for account in &accounts {
            let visible =
                account.collections.iter().filter(|collection| account.admits(caller, collection));
            collections
                .extend(visible.map(|collection| self.describe(caller, account, collection)));
        }
        Ok(collections)
    }

    /// One collection of the caller's, or one that is shared with them.
    pub async fn collection(
        &self,
        caller: &Caller,
        id: CollectionId,
    ) -> ApiResult<api::Collection> {
        let (account, collection) = self.visible(caller, id).await?;
        Ok(self.describe(caller, &account, &collection))
    }

    /// Makes an empty, private collection.
    pub async fn create_collection(
        &self,
        caller: &Caller,
        new: NewCollection,
    ) -> ApiResult<api::Collection> {
        caller.require(Scope::CollectionWrite)?;
        check(Some(new.name.trim()), new.description.as_deref())?;
        let (id, slug) = (CollectionId::generate(), api::slug(&new.name));
        let insert = sql!(
            "INSERT INTO collections (id, owner_id, slug, name, description, list_offline)
             SELECT $1, $2, $3, $4, $5, $6
             WHERE $3 <> $7 AND (SELECT COUNT(*) FROM collections WHERE owner_id = $2 AND slug <> $7) < $8
             ON CONFLICT DO NOTHING",
            id.to_string(),
            caller.user_id().to_string(),
            &slug,
            new.name.trim(),
            new.description.filter(|description| !description.is_empty()),
            new.list_offline,
            ALL,
            MAX_COLLECTIONS
        );
        if self.commit_one(caller.user_id(), insert).await? {
            return self.collection(caller, id).await;
        }
        Err(match self.account(caller.user_id()).await?.collection(&slug) {
            Some(_) => ApiError::conflict(format!(
                "you have a collection `{slug}` already: choose another name"
            )),
            None => limit_exceeded(format!(
                "a user may have {MAX_COLLECTIONS} collections: delete one first"
            )),
        })
    }

    /// Changes a collection's name, its description or its listing of offline tools.
    pub async fn change_collection(
        &self,
        caller: &Caller,
        id: CollectionId,
        change: CollectionChange,
    ) -> ApiResult<api::Collection> {
        let found = self.changeable(caller, id).await?;
        let (name, description) = (change.name.as_deref().map(str::trim), change.description);
        check(name, description.as_ref().and_then(Option::as_deref))?;
        let update = sql!(
            "UPDATE collections SET name = COALESCE($2, name), list_offline = COALESCE($3, list_offline),
             description = CASE WHEN $4 = 1 THEN $5 ELSE description END WHERE id = $1",
            id.to_string(),
            name,
            change.list_offline,
            description.is_some(),
            description.flatten().filter(|description| !description.is_empty())
        );
        self.alter(&found, vec![update]).await?;
        self.collection(caller, id).await
    }

    /// Commits statements that need the collection's row, which `all` may not have yet.
    async fn alter(
        &self,
        (account, collection): &Found,
        statements: Vec<Statement>,
    ) -> ApiResult<()> {
        let row = collection.is_all().then(|| {
            sql!(
                "INSERT INTO collections (id, owner_id, slug, name, list_offline) VALUES ($1, $2, $3, $3, 0) ON CONFLICT DO NOTHING",
                collection.id.to_string(),
                account.owner.to_string(),
                ALL
            )
        });
        self.commit(account.owner, row.into_iter().chain(statements).collect()).await?;
        Ok(())
    }

    /// Deletes a collection. Its tools stay on their laptops, and its calls in the log.
    pub async fn delete_collection(&self, caller: &Caller, id: CollectionId) -> ApiResult<()> {
        let (account, collection) = self.changeable(caller, id).await?;
        if collection.is_all() {
            return Err(ApiError::bad_request("`all` is every user's own, and can't be deleted"));
        }
        let statements = [
            "DELETE FROM collection_tools WHERE collection_id = $1",
            "DELETE FROM collection_shares WHERE collection_id = $1",
            "DELETE FROM collections WHERE id = $1",
        ];
        self.commit(account.owner, statements.map(|text| sql!(text, id.to_string())).into())
            .await?;
        Ok(())
    }

    /// Shares a collection with a user, or takes that back.
    pub async fn share(
        &self,
        caller: &Caller,
        id: CollectionId,
        user: &str,
        shared: bool,
    ) -> ApiResult<api::Collection> {
        let found = self.changeable(caller, id).await?;
        let guest = self.user_id(user).await?;
        let guest = guest.ok_or_else(|| {
            ApiError::not_found(format!("the tower has no user `{}`", excerpt(user)))
        })?;
        if guest == caller.user_id() {
            return Err(ApiError::bad_request("you own this collection: name another user"));
        }
        let (action, text) = match shared {
            true => (
                "collection.share",
                "INSERT INTO collection_shares (collection_id, user_id) VALUES ($1, $2) ON CONFLICT DO NOTHING",
            ),
            false => (
                "collection.unshare",
                "DELETE FROM collection_shares WHERE collection_id = $1 AND user_id = $2",
            ),
        };
        let audit = Actor::from(caller).audit(action, format!("{} with {user}", found.1.slug));
        self.alter(&found, vec![sql!(text, id.to_string(), guest.to_string()), audit]).await?;
        self.collection(caller, id).await
    }
}
