<?xml version="1.0"?>
<!DOCTYPE module PUBLIC "-//Checkstyle//DTD Checkstyle Configuration 1.3//EN"
  "https://checkstyle.org/dtds/configuration_1_3.dtd">
<module name="Checker">
  <module name="TreeWalker">
    <module name="ImportControl">
      <property name="file" value="${layers}"/>
    </module>
    <module name="RegexpSinglelineJava">
      <property name="format" value="^(?!import |package ).*\bredisguard\.\w"/>
      <property name="ignoreComments" value="true"/>
      <property name="message" value="Import it, so that layers.xml applies."/>
    </module>
  </module>
</module>
