<?xml version="1.0"?>
<!DOCTYPE suppressions PUBLIC "-//Checkstyle//DTD SuppressionFilter Configuration 1.2//EN"
  "https://checkstyle.org/dtds/suppressions_1_2.dtd">
<suppressions>
  <!-- These methods are public only for the layer above. -->
  <suppress checks="MissingJavadocMethod" files="redisguard.(checks|client|connection|commands|loading|localfilter|memory|values)."/>
</suppressions>
