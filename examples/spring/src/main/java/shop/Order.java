package shop;

/** What is cached and served. Unlike an entity, it belongs to no persistence context. */
record Order(long id, long customer, int cents, String address, boolean paid) {}
