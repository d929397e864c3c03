<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>oneseat</groupId>
  <artifactId>java-client-test</artifactId>
  <version>0</version>
  <dependencies>
    <dependency>
      <groupId>com.microsoft.signalr</groupId>
      <artifactId>signalr</artifactId>
      <version>9.0.3</version>
    </dependency>
  </dependencies>
</project>
