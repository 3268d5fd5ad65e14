<?xml version="1.0"?>
<!DOCTYPE import-control PUBLIC "-//Checkstyle//DTD ImportControl Configuration 1.4//EN"
  "https://checkstyle.org/dtds/import_control_1_4.dtd">
<!-- A package may import only those before it, so there is no circle. The API comes after checks. -->
<import-control pkg="redisguard">
  <allow pkg="(?!redisguard)\w+" regex="true"/>
  <allow pkg="redisguard" exact-match="true"/>
  <allow pkg="redisguard.checks"/>

  <subpackage name="checks">
    <disallow pkg="redisguard"/>
  </subpackage>
  <subpackage name="commands">
    <allow pkg="redisguard.connection"/>
  </subpackage>
  <subpackage name="localfilter">
    <allow pkg="redisguard.connection"/>
    <allow pkg="redisguard.commands"/>
  </subpackage>
  <subpackage name="loading">
    <allow pkg="redisguard.connection"/>
    <allow pkg="redisguard.commands"/>
    <allow pkg="redisguard.localfilter"/>
    <allow pkg="redisguard.loading"/>
  </subpackage>
  <subpackage name="memory">
    <allow pkg="redisguard.connection"/>
    <allow pkg="redisguard.memory"/>
  </subpackage>
  <subpackage name="values">
    <allow pkg="redisguard.values"/>
  </subpackage>
  <subpackage name="client">
    <allow pkg="redisguard.memory"/>
    <allow pkg="redisguard.values"/>
    <allow pkg="redisguard.connection"/>
    <allow pkg="redisguard.commands"/>
    <allow pkg="redisguard.localfilter"/>
    <allow pkg="redisguard.loading"/>
  </subpackage>
  <subpackage name="spring">
    <allow pkg="redisguard.spring"/>
    <allow pkg="redisguard.values"/>
    <allow pkg="redisguard.connection"/>
  </subpackage>
</import-control>
