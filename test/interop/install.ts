// Runs once before the interop tests: they take the Java client from Maven's local repository, as its users do.
import { BUILD_CLASS_PATH, inCheckout, maven, onJava17, source } from './java.ts'

export async function setup() {
  await maven(inCheckout('java'), ['install', '-Dmaven.test.skip', '-Dspotless.check.skip'], onJava17())
  await maven(source(''), ['compile', 'spotless:check', BUILD_CLASS_PATH, '-Dmdep.outputFile=target/classpath'])
}
