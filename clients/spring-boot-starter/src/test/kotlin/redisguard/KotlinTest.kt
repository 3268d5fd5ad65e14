package redisguard

import kotlinx.coroutines.delay
import kotlinx.coroutines.runBlocking
import org.junit.jupiter.api.Assertions.assertEquals
import org.junit.jupiter.api.Assertions.assertSame
import org.junit.jupiter.api.Tag
import org.junit.jupiter.api.Test
import org.springframework.boot.autoconfigure.ImportAutoConfiguration
import org.springframework.boot.builder.SpringApplicationBuilder
import org.springframework.cache.annotation.CacheEvict
import org.springframework.cache.annotation.Cacheable
import org.springframework.cache.annotation.EnableCaching
import redisguard.boot.GuardAutoConfiguration

@Tag("boot")
class KotlinTest {
    sealed interface State {
        object Open : State

        data class Paid(val cents: Cents) : State
    }

    @JvmInline
    value class Cents(val number: Long)

    data class Order(val states: List<State>, val notes: Map<String, Int>, val codes: Set<String> = emptySet())

    @EnableCaching
    @ImportAutoConfiguration(GuardAutoConfiguration::class)
    open class Orders {
        @Cacheable("order", key = "1")
        open suspend fun find(load: () -> Order): Order {
            delay(1)
            return load()
        }

        @CacheEvict("order", key = "1")
        open suspend fun save(write: () -> Unit) {
            delay(50)
            write()
        }
    }

    @Test
    fun classesAreCachedAndSuspendingFunctionsGuarded() {
        SpringApplicationBuilder(Orders::class.java).properties("redis-guard.in-memory=true").run().use { app ->
            val orders = app.getBean(Orders::class.java)
            val order = Order(listOf(State.Open, State.Paid(Cents(5))), buildMap { put("a", 1) })
            runBlocking {
                orders.find { order }
                val hit = orders.find { error("it was not cached") }
                assertEquals(order, hit)
                assertSame(State.Open, hit.states[0])
                orders.save { assertEquals(order, runBlocking { orders.find { error("evicted too soon") } }) }
                assertEquals(emptyList<State>(), orders.find { order.copy(states = emptyList()) }.states)
            }
        }
    }
}
