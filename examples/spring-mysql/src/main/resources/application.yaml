server.address: 127.0.0.1

spring:
  data.redis.url: ${REDIS_URL:redis://127.0.0.1}
  datasource:
    url: jdbc:mysql://${MYSQL_ADDRESS:127.0.0.1}/sale
    username: sale
    password: ${MYSQL_PWD}
  sql.init.mode: always

redis-guard.caches:
  item:
    filter: items
    # Longer than the sale, and spread out, since the warm-up stores them all at once.
    ttl: 6h
    jitter: 1h
  order:
    filter: orders
  payment:
    max-staleness: 0
