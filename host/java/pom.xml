<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <groupId>ebb</groupId>
  <artifactId>ebb</artifactId>
  <version>1.0.0</version>
  <name>Ebb</name>
  <description>ONNX inference that gives its memory back, for Java and Kotlin</description>
  <licenses>
    <license><name>MIT OR Apache-2.0</name></license>
  </licenses>

  <properties>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
    <maven.compiler.release>17</maven.compiler.release>
    <surefire.version>2.22.2</surefire.version>
    <cargo.target>${project.basedir}/../../target</cargo.target>
    <cargo.profile>release</cargo.profile>
    <cargo.output>${cargo.target}/${cargo.profile}</cargo.output>
    <!-- The tests need the fixtures that scripts/test-java provides. -->
    <skipTests>true</skipTests>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.junit.jupiter</groupId>
      <artifactId>junit-jupiter-engine</artifactId>
      <version>5.9.2</version>
      <scope>test</scope>
    </dependency>
  </dependencies>

  <!-- The plugins' versions are those of Debian 12, so that its packages can stand in for a repository. -->
  <build>
    <resources>
      <resource>
        <directory>${cargo.output}</directory>
        <includes><include>libebb_jni.so</include></includes>
        <targetPath>ebb/${os.name}-${os.arch}</targetPath>
      </resource>
    </resources>
    <plugins>
      <plugin>
        <groupId>org.codehaus.mojo</groupId>
        <artifactId>exec-maven-plugin</artifactId>
        <version>3.1.0</version>
        <executions>
          <execution>
            <id>cargo</id>
            <phase>generate-resources</phase>
            <goals><goal>exec</goal></goals>
            <configuration>
              <executable>cargo</executable>
              <commandlineArgs>build --profile ${cargo.profile} --locked -p ebb-java</commandlineArgs>
              <environmentVariables>
                <CARGO_TARGET_DIR>${cargo.target}</CARGO_TARGET_DIR>
              </environmentVariables>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <artifactId>maven-resources-plugin</artifactId>
        <version>3.3.0</version>
      </plugin>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <version>3.10.1</version>
        <configuration>
          <showWarnings>true</showWarnings>
          <compilerArgs>
            <arg>-Xlint:all,-classfile,-path</arg>
            <arg>-Xdoclint:all,-missing</arg>
          </compilerArgs>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-surefire-plugin</artifactId>
        <version>${surefire.version}</version>
        <configuration>
          <argLine>-Xcheck:jni</argLine>
          <trimStackTrace>false</trimStackTrace>
        </configuration>
        <executions>
          <execution>
            <id>isolated</id>
            <goals><goal>test</goal></goals>
            <configuration>
              <includes><include>ControlTest</include><include>EngineTest</include></includes>
              <systemPropertyVariables><ebb.test.isolation>OWN_PROCESS</ebb.test.isolation></systemPropertyVariables>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <artifactId>maven-jar-plugin</artifactId>
        <version>3.3.0</version>
        <configuration>
          <archive>
            <manifestEntries><Automatic-Module-Name>ebb</Automatic-Module-Name></manifestEntries>
          </archive>
        </configuration>
      </plugin>
    </plugins>
  </build>

  <profiles>
    <profile>
      <id>debian</id>
      <properties>
        <surefire.version>2.22.3</surefire.version>
        <maven.compiler.failOnWarning>true</maven.compiler.failOnWarning>
      </properties>
    </profile>
  </profiles>
</project>
