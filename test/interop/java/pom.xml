<!-- Only resolves the class path for Backend.java. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>craftbus</groupId>
  <artifactId>interop</artifactId>
  <version>0</version>
  <dependencies>
    <dependency>
      <groupId>net.minestom</groupId>
      <artifactId>minestom</artifactId>
      <version>2026.07.01-26.1.2</version>
    </dependency>
  </dependencies>
</project>
