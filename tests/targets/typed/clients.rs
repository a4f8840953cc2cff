// Collections of like elements, in each of which one is far the largest.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::sync::Mutex;

struct Client {
    head: Vec<u8>,
    body: Vec<u8>,
}

#[allow(dead_code)]
struct Server {
    clients: HashMap<String, Client>,
    by_number: BTreeMap<i64, Box<Client>>,
    by_word: HashMap<&'static str, Vec<u8>>,
    names: HashSet<Box<str>>,
    queued: VecDeque<Client>,
}

static SERVER: Mutex<Option<Server>> = Mutex::new(None);

fn client(size: usize) -> Client {
    Client { head: vec![1; size / 2], body: vec![2; size / 2] }
}

fn main() {
    let mut server = Server {
        clients: HashMap::new(),
        by_number: BTreeMap::new(),
        by_word: HashMap::from([("small", vec![1; 200]), ("large", vec![1; 100_000])]),
        names: HashSet::new(),
        queued: VecDeque::new(),
    };
    // The slots of these keep pointers to blocks that the others then get.
    for index in 0..400 {
        server.clients.insert(format!("gone-{index}"), client(200));
    }
    server.clients.retain(|_, _| false);
    for index in 0..300 {
        let size = if index == 77 { 100_000 } else { 200 };
        server.clients.insert(format!("client-{index}"), client(size));
        server.by_number.insert(-index, Box::new(client(size)));
        server.names.insert(format!("{index}{}", "s".repeat(size)).into());
        server.queued.push_back(client(size));
    }
    *SERVER.lock().unwrap() = Some(server);
    println!("ready");
    std::io::stdin().lines().count();
    let server = SERVER.lock().unwrap().take().unwrap();
    std::hint::black_box(server.clients.values().map(|it| it.head.len() + it.body.len()).sum::<usize>());
}
