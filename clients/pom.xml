<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <!-- Builds everything in Java together. No artifact depends on this one.
       The version is in .mvn/maven.config. -->
  <groupId>redisguard</groupId>
  <artifactId>redis-guard-java</artifactId>
  <version>${revision}</version>
  <packaging>pom</packaging>

  <modules>
    <module>java</module>
    <module>spring-boot-starter</module>
    <module>../bench/spring</module>
    <module>../bench/local-filter</module>
    <module>../bench/locks</module>
    <module>../examples/spring</module>
    <module>../examples/spring-mysql</module>
  </modules>
</project>
