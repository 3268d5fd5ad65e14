server.address: 127.0.0.1

spring:
  data.redis.url: ${REDIS_URL}
  datasource:
    url: jdbc:postgresql://${PRIMARY}/postgres
    username: shop
    password: ${PGPASSWORD}
  # Otherwise a request keeps its database connection while it waits for another's load.
  jpa.open-in-view: false
  sql.init.mode: always

shop.replica:
  jdbc-url: jdbc:postgresql://${REPLICA}/postgres
  username: shop
  password: ${PGPASSWORD}
  # When the probe fails the primary is asked, so it should fail soon.
  connection-timeout: 1000

redis-guard:
  defaults:
    ttl: 10m
    jitter: 1m
  caches:
    orders:
      filter: orders
    coupons:
      # Longer than the replica's lag, for the probe.
      settle: 5s
    # Kept current by: redis-guard follow --table charges --id order_id --prefix guard:charges:
    charges:
      max-staleness: 0

management.endpoints.web.exposure.include: health, metrics
