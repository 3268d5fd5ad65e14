# The images, the manifests and the build for arm64.

.PHONY: test-images test-manifests test-arm64

test-images: ## Build the images with buildah, and run the FastAPI example in them
	@scripts/need.sh buildah curl debootstrap postgres python3
	cargo fetch --locked
	scripts/test-images.sh '$(TARGET_DIR)/images'

test-manifests: ## Check the compose file and the Kubernetes manifests
	scripts/test-manifests.sh '$(TARGET_DIR)/manifest-tools'

test-arm64: tools ## Cross-build for arm64, and run the core tests under QEMU
	@scripts/need.sh aarch64-linux-gnu-gcc debootstrap fakeroot qemu-aarch64-static
	scripts/test-arm64.sh '$(TARGET_DIR)/arm64'
