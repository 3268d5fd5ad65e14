"""The attributes of redis-py that a guard reads. These fail if a release of it changes one."""

import inspect

import pytest
import redis
import redis.asyncio
from servers import HOST, PATIENCE, SERVICE

from redis_guard import Guard
from redis_guard._connection.target import target_of

both_drivers = pytest.mark.parametrize(
    "driver", [redis, redis.asyncio], ids=["blocking", "asyncio"]
)


@both_drivers
def test_a_pools_settings_are_found(driver):
    client = driver.Redis(host=HOST, port=1, db=3, max_connections=5, socket_timeout=7, ssl=True)
    dialer = target_of(client).dialer
    assert dialer.connection_class is driver.SSLConnection
    assert (dialer.settings["db"], dialer.most_connections, dialer.socket_timeout) == (3, 5, 7)


@both_drivers
def test_sentinels_and_a_forced_address_are_found(driver):
    can_force = "force_master_ip" in inspect.signature(driver.Sentinel).parameters
    forced = {"force_master_ip": HOST} if can_force else {}
    target = target_of(driver.Sentinel([(HOST, 1)], **forced).master_for(SERVICE))
    assert [it.settings["port"] for it in target.sentinels] == [1]
    assert (target.service, target.forced_host) == (SERVICE, forced.get("force_master_ip"))
    assert target.dialer.connection_class is driver.Connection


@both_drivers
def test_a_clusters_seeds_and_address_map_are_found(driver, shared_servers):
    def remap(address):
        return address

    servers = shared_servers("cluster")
    target = target_of(servers.connect(driver, address_remap=remap))
    assert (HOST, servers.port) in target.seeds
    assert target.remap is remap


@pytest.mark.filterwarnings("ignore:.*read_from_replicas:DeprecationWarning")
def test_a_clusters_greeting_is_the_applications_own_without_readonly(shared_servers):
    def greet(connection):
        connection.send_command("CLIENT", "SETNAME", "greeted")
        connection.read_response()

    servers = shared_servers("cluster")
    with servers.connect(redis_connect_func=greet, read_from_replicas=True) as connection:
        before = servers.sent("readonly"), servers.sent("client|setname")
        with Guard(connection, timeout=PATIENCE):
            assert servers.sent("readonly") == before[0] > 0
            assert servers.sent("client|setname") > before[1]
