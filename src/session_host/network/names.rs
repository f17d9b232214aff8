//! Answers a sandbox's lookups with addresses that stand for the names. Nothing is looked up outside before a
//! connection is allowed, since a name alone can carry data out.

use std::{collections::HashMap, net::Ipv4Addr};

use simple_dns::{CLASS, Packet, PacketFlag, QTYPE, RCODE, ResourceRecord, TYPE, rdata::RData};

use crate::model::{LOCALHOST, canonical_host, limits};

const TIME_TO_LIVE: u32 = 60;
/// Endings that name no host: they are reserved as invalid, or are for reverse lookups.
const NO_HOSTS: [&str; 3] = [".invalid", ".in-addr.arpa", ".ip6.arpa"];

pub struct Names {
    /// The first name has the address after this.
    base: u32,
    names: Vec<String>,
    places: HashMap<String, usize>,
    given: usize,
}

impl Names {
    pub fn new(router: Ipv4Addr) -> Self {
        Self { base: router.to_bits(), names: Vec::new(), places: HashMap::new(), given: 0 }
    }

    pub fn name_of(&self, address: Ipv4Addr) -> Option<&str> {
        self.names.get(address.to_bits().checked_sub(self.base + 1)? as usize).map(String::as_str)
    }

    /// Past the limit, the oldest name gives its address up.
    fn address_of(&mut self, name: String) -> Ipv4Addr {
        let place = self.places.get(&name).copied().unwrap_or_else(|| {
            let place = self.given % limits::NAMES;
            self.given += 1;
            self.places.insert(name.clone(), place);
            match self.names.get_mut(place) {
                Some(old) => drop(self.places.remove(&std::mem::replace(old, name))),
                None => self.names.push(name),
            }
            place
        });
        Ipv4Addr::from_bits(self.base + 1 + place as u32)
    }

    /// The reply, and the address in it. None for what is no question.
    pub fn answer(&mut self, query: &[u8]) -> Option<(Vec<u8>, Option<Ipv4Addr>)> {
        let query = Packet::parse(query).ok().filter(|packet| !packet.has_flags(PacketFlag::RESPONSE))?;
        let question = query.questions.first()?;
        let mut reply = Packet::new_reply(query.id());
        reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
        reply.questions.push(question.clone());
        let name = canonical_host(&question.qname.to_string())
            .filter(|name| !NO_HOSTS.iter().any(|ending| name.ends_with(ending)));
        let address = match name {
            None => {
                *reply.rcode_mut() = RCODE::NameError;
                None
            }
            Some(_) if question.qtype != QTYPE::TYPE(TYPE::A) => None,
            Some(name) if name == LOCALHOST => Some(Ipv4Addr::LOCALHOST),
            Some(name) => Some(self.address_of(name)),
        };
        let record = |address: Ipv4Addr| {
            ResourceRecord::new(question.qname.clone(), CLASS::IN, TIME_TO_LIVE, RData::A(address.into()))
        };
        reply.answers.extend(address.map(record));
        Some((reply.build_bytes_vec_compressed().ok()?, address))
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use simple_dns::{Name, Question};

    use super::*;

    const ROUTER: Ipv4Addr = Ipv4Addr::new(28, 254, 255, 255);

    fn query(name: &str, kind: TYPE) -> Vec<u8> {
        let mut query = Packet::new_query(7);
        query.questions.push(Question::new(Name::new_unchecked(name), kind.into(), CLASS::IN.into(), false));
        query.build_bytes_vec().unwrap()
    }

    #[test]
    fn a_name_keeps_its_address_until_too_many_have_followed_it() {
        let mut names = Names::new(ROUTER);
        let mut ask = |name: &str, kind| {
            let (reply, address) = names.answer(&query(name, kind)).unwrap();
            (Packet::parse(&reply).unwrap().rcode(), address)
        };
        let first = ask("Example.com", TYPE::A).1.unwrap();
        assert_eq!(ask("example.COM", TYPE::A), (RCODE::NoError, Some(first)));
        assert_eq!(ask("example.com", TYPE::AAAA), (RCODE::NoError, None));
        assert_eq!(ask("app.localhost", TYPE::A).1, Some(Ipv4Addr::LOCALHOST));
        assert_eq!(ask("none.invalid", TYPE::A), (RCODE::NameError, None));
        let last = (0..limits::NAMES)
            .map(|number| ask(&format!("n{number}.example"), TYPE::A).1)
            .fold(None, |_, last| last);
        assert_eq!((last, names.places.len()), (Some(first), limits::NAMES));
        assert_eq!(names.name_of(first).unwrap(), format!("n{}.example", limits::NAMES - 1));
        assert_eq!(names.name_of(ROUTER), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1024, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_damaged_query_gives_only_a_plain_name(changes in prop::collection::vec((0..29_usize, any::<u8>()), 1..4), cut in 0..40_usize) {
            let (mut bytes, mut names) = (query("example.com", TYPE::A), Names::new(ROUTER));
            changes.into_iter().for_each(|(place, byte)| bytes[place] = byte);
            bytes.truncate(cut);
            names.answer(&bytes);
            prop_assert!(names.names.iter().all(|name| name.bytes().all(|byte| byte.is_ascii_graphic())));
        }
    }
}
