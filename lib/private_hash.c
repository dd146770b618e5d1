#include "lib/private_hash.h"

#include <assert.h>
#include <limits.h>
#include <openssl/evp.h>
#include <pthread.h>
#include <stdlib.h>

#include "lib/error.h"

struct private_hasher {
    EVP_CIPHER_CTX *mac;
};

static const unsigned char nonce[12];
static pthread_once_t once = PTHREAD_ONCE_INIT;
static unsigned char key[16];
static EVP_CIPHER *cipher;

static void must(int result)
{
    if (result != 1)
        fatal("OpenSSL cannot compute GMAC");
}

static void choose_key(void)
{
    random_fill(key, sizeof key);
    cipher = EVP_CIPHER_fetch(NULL, "AES-128-GCM", NULL);
    must(cipher != NULL);
}

struct private_hasher *private_hasher_new(void)
{
    pthread_once(&once, choose_key);
    struct private_hasher *hasher = mem_alloc(sizeof *hasher);
    hasher->mac = mem_must(EVP_CIPHER_CTX_new());
    /* Early releases of OpenSSL 3.0, such as Debian 12's first, cannot copy a keyed context. */
    must(EVP_EncryptInit_ex2(hasher->mac, cipher, key, nonce, NULL));
    return hasher;
}

void private_hasher_add(struct private_hasher *hasher, struct span bytes)
{
    assert(bytes.len <= INT_MAX);
    if (bytes.len > 0)
        must(EVP_EncryptUpdate(hasher->mac, NULL, &(int){0}, (const unsigned char *)bytes.ptr,
                               (int)bytes.len));
}

struct private_hash private_hasher_take(struct private_hasher *hasher)
{
    struct private_hash hash;
    must(EVP_EncryptFinal_ex(hasher->mac, NULL, &(int){0}));
    must(EVP_CIPHER_CTX_ctrl(hasher->mac, EVP_CTRL_AEAD_GET_TAG, sizeof hash.bytes, hash.bytes));
    must(EVP_EncryptInit_ex2(hasher->mac, NULL, NULL, nonce, NULL));
    return hash;
}

void private_hasher_free(struct private_hasher *hasher)
{
    if (hasher != NULL)
        EVP_CIPHER_CTX_free(hasher->mac);
    free(hasher);
}

struct private_hash private_hash_of(struct span bytes)
{
    struct private_hasher *hasher = private_hasher_new();
    private_hasher_add(hasher, bytes);
    struct private_hash hash = private_hasher_take(hasher);
    private_hasher_free(hasher);
    return hash;
}

bool private_hash_equal(struct private_hash a, struct private_hash b)
{
    return CRYPTO_memcmp(a.bytes, b.bytes, sizeof a.bytes) == 0;
}
