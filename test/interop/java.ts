import { execFile } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { delimiter, join } from 'node:path'
import { fileURLToPath } from 'node:url'

export const javaIn = (home) => (home ? join(home, 'bin/java') : 'java')
export const JAVA = javaIn(process.env.JAVA_HOME)
export const source = (name) => fileURLToPath(new URL(`java/${name}`, import.meta.url))
export const inCheckout = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url))

export const BUILD_CLASS_PATH = 'org.apache.maven.plugins:maven-dependency-plugin:3.8.1:build-classpath'
export const CHECK_AND_LIST = ['spotless:check', BUILD_CLASS_PATH, '-Dmdep.outputFile=target/classpath']
/** A test's JVM ends before the optimising compiler pays off. */
export const QUICK_JVM = ['-XX:TieredStopAtLevel=1', '-XX:+UseSerialGC']

/** The arguments that run one of the programs in java/, which install.ts has compiled. */
export function program(name, ...args) {
  const classPath = [source('target/classes'), readFileSync(source('target/classpath'), 'utf8')].join(delimiter)
  return [...QUICK_JVM, '-Dstdout.encoding=UTF-8', '-cp', classPath, name, ...args]
}

/** The environment of a user with the oldest Java that the client supports. */
export function onJava17() {
  if (!process.env.JAVA17_HOME) throw new Error('Set JAVA17_HOME to a JDK 17. See CONTRIBUTING.md')
  return { ...process.env, JAVA_HOME: process.env.JAVA17_HOME }
}

/** Rejects with what Maven printed. */
export function maven(cwd, args, env = process.env) {
  return new Promise((resolve, reject) => {
    execFile('mvn', ['-B', '-q', ...args], { cwd, env }, (error, stdout) =>
      error ? reject(new Error(`${error.message}\n${stdout}`)) : resolve(stdout),
    )
  })
}

/** Resolves with the path of the jar, which it puts in `folder`. */
export async function fetchJar(folder, group, name, version) {
  const copy = 'org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy'
  await maven(folder, [copy, `-Dartifact=${group}:${name}:${version}`, `-DoutputDirectory=${folder}`])
  return join(folder, `${name}-${version}.jar`)
}
