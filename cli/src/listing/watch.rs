//! `--watch`: a row is printed when what it shows has changed, and at no other time.

use std::{
    collections::{BTreeSet, HashMap},
    fmt::Debug,
};

use anyhow::Result;
use futures::{
    StreamExt,
    stream::{self, LocalBoxStream},
};
use headroom_api::{SizingPolicy, WorkloadSizing};
use kube::{
    Resource,
    core::NamespaceResourceScope,
    runtime::{WatchStreamExt, watcher},
};
use serde::de::DeserializeOwned;

use super::{
    Flags, Listing, Snapshot,
    mirror::{Mirror, Seen, Touched},
};
use crate::{
    cluster::Cluster,
    output::{Cell, Encoding, Format, Output, Placed, Places, Row, Table},
};

enum News {
    Policy(Box<Seen<SizingPolicy>>),
    Sizing(Box<Seen<WorkloadSizing>>),
}

/// Prints `first`, and goes on for as long as any of the clusters can be watched.
pub(super) async fn follow<L: Listing>(
    listing: &L,
    flags: &Flags,
    clusters: &[&Cluster],
    places: Places,
    first: &[Placed<L::Row>],
    out: &mut Output,
) -> Result<()> {
    let mut screen = Screen::new(flags.output, places);
    screen.show(first, out)?;

    let (mut mirrors, mut streams) = (Vec::new(), Vec::new());
    for (index, cluster) in clusters.iter().enumerate() {
        let policies = if L::NEEDS_POLICIES { events(cluster, News::Policy) } else { no_events() };
        let (news, stop) =
            stream::abortable(stream::select(policies, events(cluster, News::Sizing)));
        streams.push(news.map(move |news| (index, news)));
        mirrors.push((Mirror::new(L::NEEDS_POLICIES), Mirror::new(true), stop));
    }

    let mut all = stream::select_all(streams);
    while let Some((index, news)) = all.next().await {
        let (cluster, (policies, sizings, stop)) = (clusters[index], &mut mirrors[index]);
        let touched = match news {
            News::Policy(seen) => policies.follow(cluster, *seen),
            News::Sizing(seen) => sizings.follow(cluster, *seen),
        };
        let namespaces: BTreeSet<_> = match touched {
            Err(refusal) => {
                cluster.fail(refusal);
                stop.abort();
                continue;
            }
            Ok(Touched::Nothing) => continue,
            Ok(_) if policies.awaited || sizings.awaited => continue,
            Ok(Touched::Namespace(namespace)) => [namespace].into(),
            Ok(Touched::Everything) => policies.namespaces().chain(sizings.namespaces()).collect(),
        };
        for namespace in &namespaces {
            let sizings = sizings.within(namespace).filter(|it| flags.selection.admits(it));
            let (policies, sizings) = (policies.within(namespace).collect(), sizings.collect());
            let mut rows = listing.rows(&Snapshot { cluster, policies, sizings });
            rows.sort_by(|one, other| listing.order(&one.item, &other.item));
            screen.replace(&cluster.context, namespace, &rows, out)?;
        }
    }
    Ok(())
}

fn events<K>(cluster: &Cluster, wrap: fn(Box<Seen<K>>) -> News) -> LocalBoxStream<'static, News>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    K: Clone + Debug + DeserializeOwned + Send + 'static,
{
    let events = watcher::watcher(cluster.api(), watcher::Config::default()).default_backoff();
    events.map(move |seen| wrap(Box::new(seen))).boxed_local()
}

fn no_events() -> LocalBoxStream<'static, News> {
    stream::empty().boxed_local()
}

/// What has been printed.
struct Screen {
    format: Format,
    places: Places,
    table: Option<Table>,
    /// The rows that hold now, by context and namespace.
    current: HashMap<(String, String), BTreeSet<Vec<Cell>>>,
}

impl Screen {
    fn new(format: Format, places: Places) -> Self {
        Self { format, places, table: None, current: HashMap::new() }
    }

    /// `rows` are all that the namespace has now.
    fn replace<R: Row>(
        &mut self,
        context: &str,
        namespace: &str,
        rows: &[Placed<R>],
        out: &mut Output,
    ) -> Result<()> {
        self.show(rows, out)?;
        let current = rows.iter().map(|row| self.look_of(row)).collect::<Result<_>>()?;
        self.current.insert((context.into(), namespace.into()), current);
        Ok(())
    }

    fn show<R: Row>(&mut self, rows: &[Placed<R>], out: &mut Output) -> Result<()> {
        let header = self.places.header::<R>(self.format == Format::Wide);
        for row in rows {
            let look = self.look_of(row)?;
            let place = (row.context.clone(), row.namespace.clone());
            if !self.current.entry(place).or_default().insert(look.clone()) {
                continue;
            }
            match self.format.encoding() {
                None => self.table.get_or_insert_with(|| Table::new(header.clone())).push(look),
                Some(Encoding::Json) => out.encoded(Encoding::Json, row)?,
                Some(Encoding::Yaml) => out.document(row)?,
            }
        }
        Ok(self.table.iter_mut().try_for_each(|table| out.table(table))?)
    }

    fn look_of<R: Row>(&self, row: &Placed<R>) -> Result<Vec<Cell>> {
        Ok(match self.format.encoding() {
            None => self.places.cells(row, self.format == Format::Wide),
            Some(_) => vec![serde_json::to_string(row)?.into()],
        })
    }
}
