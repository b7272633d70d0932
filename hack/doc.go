// Package hack holds the tests of the scripts in this folder.
package hack
