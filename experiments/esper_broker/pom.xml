<project xmlns="http://maven.apache.org/POM/4.0.0">
  <!-- Only names what Broker.java needs. -->
  <modelVersion>4.0.0</modelVersion>
  <groupId>evs</groupId>
  <artifactId>esper-broker</artifactId>
  <version>1</version>
  <dependencies>
    <dependency>
      <groupId>com.espertech</groupId>
      <artifactId>esper-compiler</artifactId>
      <version>9.0.0</version>
    </dependency>
    <dependency>
      <groupId>com.espertech</groupId>
      <artifactId>esper-runtime</artifactId>
      <version>9.0.0</version>
    </dependency>
  </dependencies>
</project>
