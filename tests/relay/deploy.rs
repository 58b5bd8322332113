//! Towers on PostgreSQL: alone, and as two replicas behind a balancer.

use super::balancer;
use crate::bridge::rig::{Deployment, Rig};
use crate::support::Sandbox;
use crate::support::postgres::Postgres;
use crate::support::redis::Redis;
use crate::support::tower::Tower;

pub(crate) fn on_postgres(sandbox: &Sandbox, args: &[&str]) -> Deployment {
    let postgres = Postgres::start();
    let tower = Tower::start_with(sandbox, &[args, &["--database", &postgres.url]].concat());
    deployment(tower.url.clone(), vec![tower], Services { postgres, redis: None })
}

pub(crate) fn on_replicas(sandbox: &Sandbox, args: &[&str]) -> Deployment {
    let (postgres, redis) = (Postgres::start(), Redis::start());
    let args = [args, &["--database", &postgres.url, "--redis", &redis.url]].concat();
    let replicas = vec![Tower::start_with(sandbox, &args), Tower::start_with(sandbox, &args)];
    let url = balancer::start(&[replicas[0].address(), replicas[1].address()]);
    deployment(url, replicas, Services { postgres, redis: Some(redis) })
}

fn deployment(url: String, replicas: Vec<Tower>, services: Services) -> Deployment {
    Deployment { replicas, laptop_url: url.clone(), caller_url: url, _services: Box::new(services) }
}

struct Services {
    postgres: Postgres,
    redis: Option<Redis>,
}

fn services(rig: &mut Rig) -> &mut Services {
    rig.deployment._services.downcast_mut().expect("a tower on PostgreSQL")
}

pub(super) fn postgres(rig: &mut Rig) -> &mut Postgres {
    &mut services(rig).postgres
}

pub(super) fn redis(rig: &mut Rig) -> &mut Redis {
    services(rig).redis.as_mut().expect("replicas")
}

/// The replica that isn't [`Rig::tower`], if there are two.
pub(super) fn last_replica(rig: &Rig) -> &Tower {
    rig.deployment.replicas.last().expect("a replica")
}

/// Makes two tests, `name::sqlite` and `name::replicas`, of each `fn name(Setup)` that needs no bridge.
macro_rules! on_both_deployments {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use crate::bridge::rig::{Setup, on_sqlite};
            use crate::relay::deploy::on_replicas;

            #[test]
            fn sqlite() {
                super::$test(Setup { transport: "ws", deploy: on_sqlite });
            }

            #[test]
            fn replicas() {
                super::$test(Setup { transport: "ws", deploy: on_replicas });
            }
        }
    )+};
}
pub(crate) use on_both_deployments;
