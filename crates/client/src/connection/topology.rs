//! The primaries that CLUSTER NODES lists.

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Primary {
    id: String,
    /// Empty for a node that has met no other.
    pub ip: String,
    pub hostname: Option<String>,
    pub port: u16,
}

/// A line of CLUSTER NODES: `id ip:port@bus[,hostname] flags`, five more fields, and the slots.
pub(super) fn parse(node: &str) -> Option<Primary> {
    let mut fields = node.split(' ');
    let (id, address, flags) = (fields.next()?, fields.next()?, fields.next()?);
    let has = |flag| flags.split(',').any(|it| it == flag);
    // One that has been failed over stays listed as a primary until it is back.
    let is_gone = (has("fail") || has("noaddr")) && fields.nth(5).is_none();
    if !has("master") || is_gone {
        return None;
    }
    let (ip, port) = address.split(['@', ',']).next()?.rsplit_once(':')?;
    let hostname = address.split(',').nth(1).filter(|name| !name.is_empty()).map(str::to_owned);
    Some(Primary { id: id.to_owned(), ip: ip.to_owned(), hostname, port: port.parse().ok()? })
}

/// The id and the slots of the node that gave this listing.
pub(super) fn own_slots(nodes: &str) -> Option<String> {
    let mut fields = nodes.lines().find(|node| node.contains(" myself,"))?.splitn(9, ' ');
    Some(format!("{} {}", fields.next()?, fields.nth(7).unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_primary_that_can_hold_a_key_is_listed() {
        let nodes = "a 10.0.0.1:1@11 myself,master - 0 0 1 connected 0-99
b ::1:2@12,b.example,shard-id=x master - 0 0 2 connected
c 10.0.0.3:3@13,,tls-port=0 master,fail - 0 0 3 disconnected 100
d 10.0.0.4:4@14 master,fail? - 0 0 4 disconnected
e 10.0.0.5:5@15 master,fail - 0 0 5 disconnected
f :0@0 master,noaddr - 0 0 6 disconnected
g 10.0.0.7:7@17 slave a 0 0 1 connected
h 10.0.0.8:8@18 handshake - 0 0 0 connected";
        let describe = |it: Primary| format!("{} {} {:?}", it.ip, it.port, it.hostname);
        assert_eq!(
            Vec::from_iter(nodes.lines().filter_map(parse).map(describe)),
            ["10.0.0.1 1 None", "::1 2 Some(\"b.example\")", "10.0.0.3 3 None", "10.0.0.4 4 None"]
        );
    }
}
