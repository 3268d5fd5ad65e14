"""Real servers with the module: one node, a primary with its replica and Sentinel, or a cluster."""

import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import redis
import redis.asyncio
from redis.backoff import NoBackoff
from redis.retry import Retry

ROOT = Path(__file__).parents[3]
PATIENCE = 60
SERVICE = "main"
HOST = "127.0.0.1"


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)
    return result


def flatten(reply):
    if isinstance(reply, list):
        return " ".join(map(flatten, reply))
    return "nil" if reply is None else reply.decode() if isinstance(reply, bytes) else str(reply)


class Server:
    def __init__(self, *config, module=None, is_sentinel=False):
        self.directory = Path(tempfile.mkdtemp(prefix="redis-guard-"))
        self._reserved = []
        self.port, self.second_port = self._reserve(), self._reserve()
        module = os.environ["GUARD_MODULE"] if module is None else module
        lines = [f"port {self.port}", f"bind {HOST}", 'save ""', "repl-diskless-sync-delay 0"]
        if module and not is_sentinel:
            lines.append(f'loadmodule "{os.path.abspath(module)}"')
        lines += [line.replace("$second_port", str(self.second_port)) for line in config]
        (self.directory / "conf").write_text("\n".join(lines))
        self._command = [os.environ.get("REDIS_SERVER") or "redis-server", "./conf"]
        self._command += ["--sentinel"] if is_sentinel else []
        self._admin = redis.Connection(
            host=HOST,
            port=self.port,
            protocol=2,
            socket_timeout=PATIENCE,
            retry=Retry(NoBackoff(), 0),
        )
        self.start()

    def _reserve(self):
        """Bound, and never listening, so that the port stays ours while the server is down."""
        holder = socket.socket()
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((HOST, 0))
        self._reserved.append(holder)
        return holder.getsockname()[1]

    def start(self):
        log = self.directory / "log"
        with log.open("w") as out:
            self.process = subprocess.Popen(
                self._command, cwd=self.directory, stdout=out, stderr=out
            )

        def is_up():
            assert self.process.poll() is None, log.read_text()
            return self.call("PING") == "PONG"

        eventually(is_up)

    def kill(self):
        self.process.kill()
        self.process.wait()
        self._admin.disconnect()

    def stop(self):
        self.kill()
        for holder in self._reserved:
            holder.close()
        shutil.rmtree(self.directory)

    def call(self, *words):
        """The reply as words. The connection is kept, since `maxclients` may allow no other."""
        for _ in range(2):
            try:
                self._admin.send_command(*words)
                return flatten(self._admin.read_response())
            except redis.ResponseError as error:
                return f"ERROR rejected: {type(error).__name__} {error}"
            except redis.ConnectionError as error:
                failure = f"ERROR unavailable: {error}"
        return failure

    @property
    def id(self):
        return self.call("CLUSTER", "MYID")

    def info(self):
        lines = self.call("INFO", "all").lower().splitlines()
        return dict(line.split(":", 1) for line in lines if ":" in line)


class Servers:
    def __init__(self, topology, *config, module=None):
        self.topology = topology
        self.primaries, self.replicas, self.sentinels = [], [], []
        try:
            if topology == "cluster":
                self._start_cluster(config, module)
            else:
                self.primaries.append(Server(*config, module=module))
            if topology == "sentinel":
                self._start_sentinel(config, module)
        except BaseException:
            self.stop()
            raise

    def _start_cluster(self, config, module):
        config = ("cluster-enabled yes", "cluster-port $second_port", *config)
        for epoch, slots in enumerate([(0, 8191), (8192, 16383)], 1):
            self.primaries.append(node := Server(*config, module=module))
            node.call("CLUSTER", "SET-CONFIG-EPOCH", epoch)
            node.call("CLUSTER", "ADDSLOTSRANGE", *slots)
        self.primaries[0].call("CLUSTER", "MEET", HOST, node.port, node.second_port)
        self._until_cluster_is_up()

    def add_replica(self, primary):
        """To a cluster. It returns once every primary lists it."""
        self.replicas.append(replica := Server("cluster-enabled yes", "cluster-port $second_port"))
        for node in self.primaries:
            node.call("CLUSTER", "MEET", HOST, replica.port, replica.second_port)
        # It is refused until the replica knows that node.
        eventually(lambda: replica.call("CLUSTER", "REPLICATE", primary.id) == "OK")
        # One whose offset is still zero is not listed, and pings are ten seconds apart.
        primary.call("CONFIG", "SET", "repl-ping-replica-period", 1)
        eventually(lambda: all(replica.id in it for it in self.each("CLUSTER", "SLOTS")))
        eventually(lambda: "cluster_state:ok" in replica.call("CLUSTER", "INFO"))
        return replica

    def _until_cluster_is_up(self):
        # Without cluster-require-full-coverage, a node is ok before it has met the other.
        for sign in ("cluster_slots_assigned:16384", "cluster_state:ok"):
            eventually(lambda sign=sign: all(sign in it for it in self.each("CLUSTER", "INFO")))

    def _start_sentinel(self, config, module):
        port = self.primaries[0].port
        self.replicas.append(replica := Server(f"replicaof {HOST} {port}", *config, module=module))
        eventually(lambda: replica.info().get("master_link_status") == "up")
        watch = f"sentinel monitor {SERVICE} {HOST} {port} 1"
        # It fails over only when it is told to.
        calm = f"sentinel down-after-milliseconds {SERVICE} 600000"
        self.sentinels.append(Server(watch, calm, is_sentinel=True))

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.stop()

    def stop(self):
        for server in self.sentinels + self.replicas + self.primaries:
            server.stop()

    @property
    def port(self):
        return self.primaries[0].port

    @property
    def url(self):
        return f"redis://{HOST}:{self.port}?socket_timeout={PATIENCE}"

    def connect(self, driver=redis, sentinel_password=None, **settings):
        """The application's client, from `redis` or `redis.asyncio`."""
        settings = {"socket_timeout": PATIENCE, "socket_connect_timeout": PATIENCE, **settings}
        if self.topology == "sentinel":
            sentinel = driver.Sentinel(
                [(HOST, it.port) for it in self.sentinels],
                sentinel_kwargs={"password": sentinel_password},
            )
            return sentinel.master_for(SERVICE, **settings)
        kind = driver.RedisCluster if self.topology == "cluster" else driver.Redis
        return kind(**{"host": HOST, "port": self.port, **settings})

    def reset(self):
        limits = "min-replicas-to-write 0 maxmemory 0 maxclients 1000 guard.policies {}"
        for line in [f"CONFIG SET {limits}", "FLUSHALL", "CONFIG RESETSTAT"]:
            assert set(self.each(*line.split())) == {"OK"}

    def each(self, *words):
        return [server.call(*words) for server in self.primaries]

    def call(self, *words):
        replies = (server.call(*words) for server in self.primaries)
        return next(
            it for it in replies if not re.match(r"ERROR rejected: (MovedError|\w+ MOVED)", it)
        )

    def info(self, field):
        return sum(int(server.info().get(field, 0)) for server in self.primaries)

    def sent(self, command):
        total = 0
        for server in self.primaries:
            if line := server.info().get(f"cmdstat_{command.lower()}"):
                fields = dict(field.split("=") for field in line.split(","))
                total += int(fields["calls"]) - int(fields["failed_calls"])
        return total

    def start_moving(self, key):
        slot, source, target = self._route(key)
        assert target.call("CLUSTER", "SETSLOT", slot, "IMPORTING", source.id) == "OK"
        assert source.call("CLUSTER", "SETSLOT", slot, "MIGRATING", target.id) == "OK"
        source.call("MIGRATE", HOST, target.port, key, 0, 60_000)

    def finish_moving(self, key):
        slot, source, target = self._route(key)
        for other in source.call("CLUSTER", "GETKEYSINSLOT", slot, 1000).split():
            source.call("MIGRATE", HOST, target.port, other, 0, 60_000)
        for node in (target, source):
            assert node.call("CLUSTER", "SETSLOT", slot, "NODE", target.id) == "OK"

    def _route(self, key):
        """The key's slot, the primary that had it at first, and the other."""
        slot = int(self.call("CLUSTER", "KEYSLOT", key))
        return slot, self.primaries[slot // 8192], self.primaries[1 - slot // 8192]

    def kill(self):
        for server in self.replicas + self.primaries:
            server.kill()

    def kill_second(self):
        self.primaries[1].kill()

    def restart(self):
        for server in self.primaries + self.replicas:
            server.start()
        if self.topology == "cluster":
            self._until_cluster_is_up()

    def failover(self):
        (primary,), (replica,), (sentinel,) = self.primaries, self.replicas, self.sentinels
        offset = int(primary.info()["master_repl_offset"])
        eventually(lambda: int(replica.info()["master_repl_offset"]) >= offset)
        eventually(lambda: sentinel.call("SENTINEL", "FAILOVER", SERVICE) == "OK")
        self.primaries, self.replicas = [replica], [primary]
        ask = ("SENTINEL", "GET-MASTER-ADDR-BY-NAME", SERVICE)
        eventually(lambda: sentinel.call(*ask) == f"{HOST} {replica.port}")
