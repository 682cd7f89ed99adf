"""The hot loops of fastclust. Not a public interface: kernels trust their arguments."""
